"""Processes of blocking code, which overtake each other and are killed between any two writes.

The stores block, so Trio cannot interleave them. Here each process is a thread, but only one runs
at a time: the one that is due first on a virtual clock. A process may be held up or killed before
each use of a file, and killed in the middle of a `write`. After that it writes nothing, not even to
clean up. A transaction of SQLite counts as one step.
"""

import io
import math
import os
import sqlite3
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest.mock import patch

import trio
import trio.testing

from tests.support.scripted_host import NEW_YEAR

_STEPS = [(os, "open"), (os, "replace"), (os, "unlink"), (os, "rmdir")]
_LONGEST_SECONDS = 600


class Killed(BaseException):
    pass


class _Process:
    def __init__(self, due, steps):
        self.due, self.steps_left, self.transactions = due, steps, 0
        self.turn = threading.Lock()
        self.turn.acquire()


class Lockstep:
    def __init__(self, rng):
        self._rng, self._elapsed, self.clock_error = rng, 0.0, 0
        self._odds_of_a_delay = rng.choice([0.03, 0.1, 0.3])
        self._processes, self._threads, self._errors = [], [], []
        self._current = self._observer = _Process(math.inf, math.inf)

    def now(self):
        return NEW_YEAR + self._elapsed + self.clock_error

    def start(self, main):
        """Add a process, which may be killed. It begins within a moment, once `run` is called."""
        rng = self._rng
        steps = rng.randrange(rng.choice([15, 40, 80])) if rng.chance(0.4) else math.inf
        process = _Process(self._elapsed + rng.uniform(0, 0.05), steps)
        self._processes.append(process)
        self._threads.append(threading.Thread(None, self._live, args=(process, main), daemon=True))
        self._threads[-1].start()

    def run(self):
        """Run until each process has ended, and raise the first error of any."""
        self._hand_over()
        self._observer.turn.acquire()
        while self._threads:
            self._threads.pop().join()
        if self._errors:
            raise self._errors[0]

    def sleep(self, seconds):
        if (process := self._current) is self._observer:
            self._elapsed += seconds
            return
        assert self._elapsed % 86400 < _LONGEST_SECONDS, "a process never ends"
        process.due = self._elapsed + seconds
        self._hand_over()
        process.turn.acquire()

    def run_async(self, main, *arguments):
        """Give the current process a Trio of its own, whose clock moves only as it sleeps."""
        return trio.run(main, *arguments, clock=trio.testing.MockClock())

    @contextmanager
    def standing_in(self):
        """Be the clocks, and step in before each use of a file."""
        stand_ins = {(owner, name): self._stepping(getattr(owner, name)) for owner, name in _STEPS}
        stand_ins |= {
            (io, "open"): partial(self._open, io.open),
            (os, "write"): partial(self._write, os.write),
            (sqlite3, "connect"): partial(self._connect, sqlite3.connect),
            (time, "time"): self.now,
            (time, "monotonic"): lambda: self._elapsed,
            (time, "sleep"): self.sleep,
            (trio, "sleep"): self._sleep_in_trio,
        }
        with ExitStack() as patches:
            for (owner, name), stand_in in stand_ins.items():
                patches.enter_context(patch.object(owner, name, stand_in))
            yield

    def _live(self, process, main):
        process.turn.acquire()
        try:
            main()
        except* Killed:
            pass
        except* Exception as errors:
            self._errors.append(errors)
        finally:
            self._processes.remove(process)
            self._hand_over()

    def _hand_over(self):
        self._current = min(self._processes, key=lambda each: each.due, default=self._observer)
        if self._processes:
            self._elapsed = self._current.due
        self._current.turn.release()

    def _step(self):
        process = self._current
        if process is self._observer or process.transactions:
            return
        process.steps_left -= 1
        if process.steps_left < 0:
            raise Killed
        if self._rng.chance(self._odds_of_a_delay):
            self.sleep(self._rng.uniform(0, self._rng.choice([0.001, 0.01, 0.1])))

    def _stepping(self, function):
        def stepping(*arguments, **options):
            self._step()
            return function(*arguments, **options)

        return stepping

    def _open(self, real_open, file, *arguments, **options):
        if not isinstance(file, int):  # A kill here would leave the descriptor open.
            self._step()
        return real_open(file, *arguments, **options)

    def _write(self, write, descriptor, data):
        if self._current.steps_left < math.inf and self._rng.chance(0.2):
            self._current.steps_left = 0
            write(descriptor, data[: self._rng.randrange(len(data) + 1)])
        self._step()
        return write(descriptor, data)

    def _connect(self, connect, *arguments, **options):
        self._step()
        connection = connect(*arguments, **options, factory=_Connection)
        connection.process = self._current
        connection.process.transactions += 1
        return connection

    async def _sleep_in_trio(self, seconds):
        self.sleep(seconds)
        trio.lowlevel.current_clock().jump(seconds)
        await trio.lowlevel.checkpoint()


class _Connection(sqlite3.Connection):
    def close(self):
        self.process.transactions -= 1
        super().close()

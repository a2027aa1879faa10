"""A model of the operating system, on which many processes run as tasks of one thread.

A killed process takes no further step, shielded or not, and loses its locks and its sockets. Files
are real. Each process has a made-up pid, above any that a system gives out.
"""

import itertools
import logging
import math
import os
import random
import signal
import time
from contextlib import ExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar, copy_context
from types import SimpleNamespace

import trio

from actors import StopRequest
from craze.client import transport
from craze.client.roster import actor as roster
from craze.host import endpoint as host_endpoint
from craze.host import launch as host_launch
from craze.hub import endpoint as hub_endpoint
from craze.hub import launch as hub_launch
from craze.hub import splice
from craze.store import deferred
from craze.system import locks, processes
from tests.simulation.link import linked_streams
from tests.support.scheduling import freeze
from tests.support.scripted_host import NEW_YEAR

_FIRST_PID = 1 << 23
_running = ContextVar("process")
current_process = _running.get


class Process:
    def __init__(self, pid, name):
        self.pid, self.name, self.stop, self.ended = pid, name, StopRequest(), trio.Event()
        self.locks, self.streams, self.listener, self.was_killed = [], [], None, False

    @property
    def is_running(self):
        return not self.ended.is_set()

    def kill(self):
        if self.is_running:
            self.was_killed = True
            self.exit()

    def exit(self):
        for lock in self.locks:
            if lock._descriptor is not None:
                os.close(lock._descriptor)
                lock._descriptor = None
        self.drop_connections()
        if self.listener:
            self.listener.close()
        self.ended.set()

    def drop_connections(self):
        _close_all(self.streams)


def _close_all(streams):
    for stream in streams:
        stream.is_closed = True
        stream.reader.unpark_all()
        stream.peer.reader.unpark_all()


class _Listener:
    def __init__(self, path):
        self.path, self.is_open, self.backlog = path, True, []
        self.acceptor = trio.lowlevel.ParkingLot()

    async def accept(self):
        await trio.lowlevel.checkpoint()
        if not self.backlog:
            await self.acceptor.park()
        current_process().streams.append(stream := self.backlog.pop(0))
        return stream

    def is_still_bound(self):
        return self.is_open

    def close(self):
        self.is_open = False
        _close_all(self.backlog)


class Kernel(trio.abc.Instrument):
    def __init__(self, rng, tasks):
        self.rng, self.processes = rng, {}
        self._tasks, self._clock = tasks, trio.lowlevel.current_clock()
        self._longest_step = rng.choice([0, 0.001, 0.003])
        self._steps, self._alarms, self._frozen, self._is_off = 0, {}, [], False

    def now(self):
        return NEW_YEAR + self._clock.current_time()

    def start(self, name, main, *arguments):
        async def run():
            try:
                await main(*arguments)
            except Exception:
                if not self._is_off:
                    raise
            finally:
                process.exit()

        process, context = Process(_FIRST_PID + len(self.processes), name), copy_context()
        self.processes[process.pid] = process
        context.run(_running.set, process)
        context.run(self._tasks.start_soon, run)
        return process

    def running(self, name=None):
        return [p for p in self.processes.values() if p.is_running and name in (None, p.name)]

    def soon(self, harm, most_steps=1000):
        """Call `harm` between two steps. Each power of ten of steps from now is as likely."""
        steps = math.ceil(most_steps ** self.rng.uniform(0.2, 1))
        self._alarms.setdefault(self._steps + steps, []).append(harm)

    def calm_down(self):
        self._alarms.clear()

    def before_task_step(self, task):
        self._steps += 1
        for harm in self._alarms.pop(self._steps, ()):
            harm()
        self._clock.jump(self._longest_step * self.rng.random())
        if not self._is_off and (process := task.context.get(_running)) and process.was_killed:
            self._frozen.append(freeze(task))

    def switch_off(self):
        """Let every task unwind. Nothing that it does from here on counts."""
        self._is_off = True
        self.calm_down()
        logging.disable()
        for wake in self._frozen:
            wake()
        self._tasks.cancel_scope.cancel()

    def _status(self, pid):
        return processes._Status(1, pid in self.processes and self.processes[pid].is_running)

    def _signal(self, pid, number):
        if number == signal.SIGKILL:
            self.processes[pid].kill()
        elif number:
            self.processes[pid].stop.make("SIGTERM")

    async def _dial(self, path):
        await trio.lowlevel.checkpoint()
        for listener in filter(None, (each.listener for each in self.running())):
            if listener.is_open and listener.path == path:
                ours, theirs = linked_streams(0)
                current_process().streams.append(ours)
                listener.backlog.append(theirs)
                listener.acceptor.unpark_all()
                return ours
        raise ConnectionRefusedError

    @contextmanager
    def standing_in(self):
        real_init, ticks = locks.Lock.__init__, itertools.count(step=1000)

        def note_lock(lock, *arguments):
            real_init(lock, *arguments)
            current_process().locks.append(lock)

        stand_ins = [
            (time, "time", self.now),
            (time, "time_ns", lambda: int(self.now() * 1e9)),
            (os, "urandom", random.Random(self.rng.random()).randbytes),
            (os, "getpid", lambda: _running.get(observer).pid),
            (os, "kill", self._signal),
            (processes, "_status", self._status),
            (locks.Lock, "__init__", note_lock),
            # No holder can let go while this thread blocks.
            (locks, "time", SimpleNamespace(monotonic=ticks.__next__)),
            (transport, "dial", self._dial),
            (splice, "wait_for_hangup", _at_once),
            *((each, "bind_listener", _bind) for each in (host_endpoint, hub_endpoint)),
            *((each, "stop_on_signals", _signals) for each in (host_launch, hub_launch)),
            *((each, "folder_stamp", _contents) for each in (roster, deferred)),
        ]
        observer = Process(_FIRST_PID - 1, "observer")
        with ExitStack() as patches:
            patches.callback(_running.reset, _running.set(observer))
            patches.callback(logging.disable, logging.NOTSET)
            for owner, name, stand_in in stand_ins:
                patches.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, stand_in)
            yield


@asynccontextmanager
async def open_kernel(rng):
    with ExitStack() as patches:
        async with trio.open_nursery() as tasks:
            patches.enter_context((kernel := Kernel(rng, tasks)).standing_in())
            trio.lowlevel.add_instrument(kernel)
            try:
                yield kernel
            finally:
                kernel.switch_off()


def _bind(path):
    current_process().listener = _Listener(path)
    return current_process().listener


@asynccontextmanager
async def _signals():
    yield current_process().stop


async def _at_once(stream):
    """No stream here is ever half closed."""


def _contents(folder):
    """Stands for a folder's time, which is by the real clock."""
    contents = {}
    for entry in os.scandir(folder) if folder.exists() else ():
        with open(entry, "rb", buffering=0) as file:  # noqa: PTH123
            contents[entry.name] = file.read()
    return contents

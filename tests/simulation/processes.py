"""Real programs on the virtual clock, for a caller that may be killed between any two steps.

Each program runs whole, at one virtual instant. A killed caller can start no more of them, not even
to clean up. Its tasks share one life, so they all die with the first.
"""

import os
import subprocess
from contextlib import contextmanager
from contextvars import ContextVar
from subprocess import PIPE
from unittest.mock import patch

import trio

from tests.support.scripted_host import NEW_YEAR

DATES = dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], f"{NEW_YEAR} +0000")
"""With these, a seed gives the same commits each time."""
_life = ContextVar("life", default=None)


class _Killed(BaseException):
    pass


class _Life:
    def __init__(self, steps):
        self.steps_left = steps

    @property
    def was_killed(self):
        return self.steps_left < 0


@contextmanager
def killed_after(steps):
    """The block stands for one process, which `kill -9` ends after this many steps."""
    token = _life.set(life := _Life(steps))
    try:
        yield life
    except* _Killed:
        pass
    finally:
        _life.reset(token)


class Processes:
    """Stands for `trio.run_process`. `after_each` looks at the world when a program has ended."""

    def __init__(self, rng, after_each=lambda: None):
        self._rng, self._after_each = rng, after_each

    def standing_in(self):
        return patch.object(trio, "run_process", self.run)

    async def step(self):
        """Let other tasks run, and die here if the caller's time has come."""
        await trio.sleep(self._rng.uniform(0, 0.01))
        if life := _life.get():
            life.steps_left -= 1
            if life.was_killed:
                raise _Killed

    async def run(self, command, *, env=None, cwd=None, stdin=b"", stdout=PIPE, pass_fds=(), **_):
        await self.step()
        given = {"input": stdin} if isinstance(stdin, bytes) else {"stdin": stdin}
        env = {**(os.environ if env is None else env), **DATES}
        done = subprocess.run(  # noqa: ASYNC221
            command, env=env, cwd=cwd, pass_fds=pass_fds, stdout=stdout, stderr=PIPE, **given
        )
        self._after_each()
        await self.step()
        return done

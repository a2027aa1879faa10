"""How long a command goes on: until its deadline, or until it is signalled."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

import trio

from actors import Latest, open_tasks
from protocol.frozen import frozen

GRACE_SECONDS = 2.0


class TimedOutOrInterrupted(Exception):
    def __init__(self, *, interrupted: bool) -> None:
        super().__init__("interrupted" if interrupted else "timed out")
        self.interrupted = interrupted


class DeadlineScope:
    """Made by `Deadline.guard`."""

    def __init__(self) -> None:
        self._scope = trio.CancelScope()
        self._is_lifted = False

    async def lift(self) -> None:
        """From here on the block is left to run. If it was already given up, this is its end."""
        await trio.lowlevel.checkpoint_if_cancelled()
        self._is_lifted = True


@frozen
class Deadline:
    signals: Latest[int]
    """How many have come."""
    deadline: float = math.inf
    tolerated: int = 0
    """How many signals have already been acted on."""

    @property
    def is_interrupted(self) -> bool:
        return self.signals.value > self.tolerated

    def grace(self, seconds: float = GRACE_SECONDS) -> "Deadline":
        """For winding up after a signal or the deadline. A second signal ends that too."""
        return replace(self, deadline=trio.current_time() + seconds, tolerated=1)

    def at_least(self, seconds: float) -> "Deadline":
        """For fetching what is there already. Only a further signal ends it sooner."""
        soonest = trio.current_time() + seconds
        deadline = soonest if self.is_interrupted else max(self.deadline, soonest)
        return replace(self, deadline=deadline, tolerated=self.signals.value)

    async def run_out(self) -> TimedOutOrInterrupted:
        with trio.move_on_at(self.deadline):
            await self.signals.wait_for(lambda _: self.is_interrupted)
        return TimedOutOrInterrupted(interrupted=self.is_interrupted)

    @asynccontextmanager
    async def guard(self) -> AsyncIterator[DeadlineScope]:
        """Cancel the block when patience runs out, and then raise `TimedOutOrInterrupted`."""
        guard = DeadlineScope()

        async def enforce() -> None:
            await self.run_out()
            if not guard._is_lifted:
                guard._scope.cancel()

        async with open_tasks() as tasks:
            tasks.start_soon(enforce)
            with guard._scope:
                yield guard
        if guard._scope.cancelled_caught:
            raise TimedOutOrInterrupted(interrupted=self.is_interrupted)

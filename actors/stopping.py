"""One stop, asked for by anyone and carried out by one task, in order."""

import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple, final

import trio

log = logging.getLogger(__name__)


@final
class StopRequest:
    """Many may ask for the stop. The first cause is the one that is kept."""

    def __init__(self) -> None:
        self.cause = ""
        self._made = trio.Event()

    @property
    def made(self) -> bool:
        return self._made.is_set()

    def make(self, cause: str) -> None:
        if not self.made:
            self.cause = cause
            self._made.set()

    async def wait(self) -> str:
        await self._made.wait()
        return self.cause


class StopStep(NamedTuple):
    name: str
    run: Callable[[], Awaitable[object] | None]
    grace: float = 5


async def stop_in_order(steps: Iterable[StopStep]) -> list[str]:
    """Try every step, even when cancelled, and name those that failed or ran out of time."""
    unfinished = []
    for step in steps:
        try:
            with trio.fail_after(step.grace, shield=True):
                if (pending := step.run()) is not None:
                    await pending
        except Exception:  # One stuck step must not keep the later ones from running.
            log.exception("stop step %r did not finish", step.name)
            unfinished.append(step.name)
    return unfinished

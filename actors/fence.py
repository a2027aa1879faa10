"""Admission that can be closed with no race: work is either counted or refused."""

from collections.abc import Awaitable, Callable
from typing import Self, final

import trio


class FenceRaised(Exception):
    """The work was not admitted, and nothing of it has run."""


@final
class Ticket:
    """Stands for admitted work until it is released, as leaving a `with` does."""

    def __init__(self, held: set["Ticket"]) -> None:
        self._held = held
        held.add(self)

    def release(self) -> None:
        self._held.discard(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


@final
class Fence:
    """A set of cancel scopes, one around each wait for admission.

    Admitted work runs outside the scopes: cancelling it would report a refusal for work that
    may already have happened.
    """

    def __init__(self) -> None:
        self.raised = False
        self._waiting: set[trio.CancelScope] = set()
        self._held: set[Ticket] = set()

    @property
    def tickets(self) -> int:
        """How much admitted work is unfinished. While the fence is up, this can only fall."""
        return len(self._held)

    async def admit(
        self, wait: Callable[[], Awaitable[object]] = trio.lowlevel.checkpoint
    ) -> Ticket:
        """Await `wait()` and take a ticket, or raise `FenceRaised` as soon as the fence is up."""
        with trio.CancelScope() as scope:
            if self.raised:
                scope.cancel()
            self._waiting.add(scope)
            try:
                await wait()
            finally:
                self._waiting.remove(scope)
        # Not `cancelled_caught`: the fence can go up after the wait has ended and before this
        # task runs again. From this check to the ticket there is no `await`.
        if scope.cancel_called:
            raise FenceRaised
        return Ticket(self._held)

    def raise_(self) -> None:
        self.raised = True
        for scope in self._waiting:
            scope.cancel()

    def lower(self) -> None:
        self.raised = False

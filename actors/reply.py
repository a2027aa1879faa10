"""The return address of a request."""

from typing import Generic, TypeVar, final

import trio

R = TypeVar("R")


class ActorGone(Exception):
    """The actor ended before it took the message, or before it answered."""


@final
class Reply(Generic[R]):
    """A slot for one answer. Filling it never blocks, and only the first answer counts."""

    def __init__(self) -> None:
        self._filled = trio.Event()
        self._value: R
        self._error: Exception | None = None

    @property
    def answered(self) -> bool:
        return self._filled.is_set()

    def send(self, value: R) -> None:
        if not self.answered:
            self._value = value
            self._filled.set()

    def refuse(self, error: Exception) -> None:
        """Make `wait` raise `error`. A refusal is an answer, not a crash."""
        if not self.answered:
            self._error = error
            self._filled.set()

    async def wait(self) -> R:
        """Any number of tasks may wait. Cancelling one leaves the slot as it is."""
        await self._filled.wait()
        if self._error is not None:
            raise self._error
        return self._value

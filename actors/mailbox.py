"""An actor's bounded inbox, and the reference through which others reach it."""

from collections.abc import AsyncIterator, Callable
from typing import Any, Generic, Self, TypeVar, TypeVarTuple, final

import trio

from actors.reply import ActorGone, Reply

M = TypeVar("M")
R = TypeVar("R")
Args = TypeVarTuple("Args")


@final
class Ref(Generic[M]):
    """The sending side of a mailbox. When the mailbox is full, senders wait."""

    def __init__(self, post: trio.MemorySendChannel[M], owed: set[Reply[Any]]) -> None:
        self._post = post
        self._owed = owed

    async def tell(self, message: M) -> None:
        """Post a message, or raise `ActorGone`. If cancelled, nothing was posted."""
        try:
            await self._post.send(message)
        except trio.BrokenResourceError:
            raise ActorGone from None

    async def ask(self, kind: Callable[[Reply[R], *Args], M], *args: *Args) -> R:
        """Post `kind(reply, *args)` and return the answer, or raise `ActorGone`.

        Cancelling gives up on the answer only: a message already posted is still acted on.
        """
        reply = Reply[R]()
        self._owed.add(reply)
        try:
            await self.tell(kind(reply, *args))
            return await reply.wait()
        finally:
            self._owed.remove(reply)


@final
class Mailbox(Generic[M]):
    """The receiving side. Use it in a `with`, so that no asker outlives the actor unanswered."""

    def __init__(self, capacity: int) -> None:
        post, self._messages = trio.open_memory_channel[M](capacity)
        self._owed: set[Reply[Any]] = set()
        self.ref = Ref(post, self._owed)

    def __aiter__(self) -> AsyncIterator[M]:
        return self._messages

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._messages.close()
        for reply in self._owed:
            reply.refuse(ActorGone())

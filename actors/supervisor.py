"""Starting children, deciding what their crashes cost, and stopping them in order."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar, TypeVarTuple, final

import trio

from actors.reply import ActorGone, Reply
from actors.scopes import open_tasks

T = TypeVar("T")
Args = TypeVarTuple("Args")
Started: TypeAlias = Callable[[T], None]
"""A child calls this once it is ready, with the value that its starter gets."""

log = logging.getLogger(__name__)


class Restart(NamedTuple):
    """Run the child afresh after a crash; escalate past `times` crashes in `period` seconds."""

    times: int = 3
    period: float = 60
    pause: float = 0.1


OnCrash: TypeAlias = Restart | Literal["escalate", "isolate"]


@final
class Child(Generic[T]):
    """A running child. Only `stop` cancels it: it is shielded from everything above."""

    value: T
    """What the child passed to `started`, most recently."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._scope = trio.CancelScope(shield=True)
        self._ready = Reply[None]()
        self._ended = trio.Event()

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    async def stop(self) -> None:
        """Cancel the child and wait for it. If this is cancelled, the child still stops."""
        self._scope.cancel()
        await self.join()

    async def join(self) -> None:
        await self._ended.wait()

    def _started(self, value: T) -> None:
        self.value = value
        self._ready.send(None)

    async def _run(self, job: Callable[[], Awaitable[None]], on_crash: OnCrash) -> None:
        crashes: list[float] = []
        while True:
            try:
                return await job()
            except Exception as error:  # `Cancelled` passes through: a stop is no crash.
                if not self._ready.answered and not self._scope.cancel_called:
                    return self._ready.refuse(error)
                if on_crash == "escalate":
                    raise
                log.exception("%s crashed", self.name)
                if not isinstance(on_crash, Restart):
                    return None
                now = trio.current_time()
                crashes = [at for at in crashes if now - at < on_crash.period] + [now]
                if len(crashes) > on_crash.times:
                    raise
            await trio.sleep(on_crash.pause)


@final
class Supervisor:
    """Made by `open_supervisor`."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._children: dict[Child[Any], None] = {}

    def __len__(self) -> int:
        """How many children are running."""
        return len(self._children)

    async def join(self) -> None:
        """Wait until no child is running, and stop none."""
        while self._children:
            await next(iter(self._children)).join()

    async def start(
        self,
        name: str,
        job: Callable[[Started[T], *Args], Awaitable[None]],
        *args: *Args,
        on_crash: OnCrash = "escalate",
    ) -> Child[T]:
        """Run `job(started, *args)`, and return once it has called `started`.

        An error before that is raised here. Cancelling this call stops the child.
        """
        child = Child[T](name)
        self._children[child] = None
        self._nursery.start_soon(
            self._keep, child, lambda: job(child._started, *args), on_crash, name=name
        )
        try:
            await child._ready.wait()
        except trio.Cancelled:
            child._scope.cancel()
            raise
        return child

    async def _keep(
        self, child: Child[T], job: Callable[[], Awaitable[None]], on_crash: OnCrash
    ) -> None:
        try:
            with child._scope:
                await child._run(job, on_crash)
        except Exception:
            # An error during a stop can come grouped with `Cancelled`, and so get past `_run`.
            if on_crash == "escalate" or not child._scope.cancel_called:
                raise
            log.exception("%s crashed while it stopped", child.name)
        finally:
            del self._children[child]
            child._ready.refuse(ActorGone(f"{child.name} ended before it was ready"))
            child._ended.set()

    async def _stop_all(self) -> None:
        with trio.CancelScope(shield=True):
            while self._children:
                await next(reversed(self._children)).stop()


@asynccontextmanager
async def open_supervisor() -> AsyncIterator[Supervisor]:
    """Supervise children for the length of a block, then stop them, last started first.

    A crash that escalates cancels the block and is raised from it. The other children keep
    running until then, so the block's own clean-up can still use them.
    """
    async with open_tasks() as nursery:
        supervisor = Supervisor(nursery)
        try:
            yield supervisor
        finally:
            await supervisor._stop_all()

"""The actor that accepts connections, and keeps a host or the hub reachable."""

import errno
import logging
import math
from collections.abc import Awaitable, Callable
from typing import Protocol

import trio

from actors import Started, Supervisor, open_supervisor
from craze.errors import Failure
from craze.server.spare_descriptor import SpareDescriptor
from craze.system.sockets import Listener

CHECK_SECONDS = 3  # These looks are nearly all that an idle host costs.
_SHORTAGE_SECONDS = 1  # One that passes sooner only keeps clients waiting.
_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)

log = logging.getLogger(__name__)


class Endpoint(Protocol):
    listener: Listener

    @property
    def is_listed(self) -> bool:
        """Whether clients can still learn where the socket is."""

    def bind_again(self) -> None:
        """Raises `Failure`."""


async def listen(
    started: Started[None],
    doorway: Endpoint,
    accept: Callable[[trio.abc.Stream], Awaitable[None]],
    on_lost: Callable[[str], None],
    spare: SpareDescriptor | None = None,
) -> None:
    """The hub has no `spare`: clients replace a hub that does not answer, and lose nothing."""
    started(None)
    check_at = trio.current_time() + CHECK_SECONDS
    try:
        while True:
            if stream := await _next_client(doorway.listener, check_at, spare):
                await accept(stream)
            elif lost := _keep_reachable(doorway):
                return on_lost(lost)
            else:
                check_at = trio.current_time() + CHECK_SECONDS
    finally:
        if spare:
            spare.release()


async def hold_connections(started: Started[Supervisor]) -> None:
    """Connections are no children of the listener's, so that its restart drops no client."""
    async with open_supervisor() as connections:
        started(connections)
        await trio.sleep_forever()


async def _next_client(
    listener: Listener, deadline: float, spare: SpareDescriptor | None
) -> trio.SocketStream | None:
    refuse_from = math.inf
    while trio.current_time() < deadline:
        if spare:
            spare.hold()
        try:
            with trio.move_on_at(deadline):
                return await listener.accept()
        except OSError as error:
            if error.errno not in _OUT_OF_RESOURCES:
                raise
            refuse_from = min(refuse_from, trio.current_time() + _SHORTAGE_SECONDS)
            if spare and trio.current_time() >= refuse_from:
                await spare.turn_away(listener, error)
            await trio.sleep(0.1)
    return None


def _keep_reachable(doorway: Endpoint) -> str:
    """Why the process can no longer be reached, or `""`."""
    if not doorway.is_listed:
        return "its registry entry is gone"
    if not doorway.listener.is_still_bound():
        try:
            doorway.bind_again()
        except Failure as failure:
            return f"its socket is gone: {failure}"
        log.info("the socket had gone; listening again at %s", doorway.listener.path)
    return ""

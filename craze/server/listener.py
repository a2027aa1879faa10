"""The listener actor: it accepts connections, and keeps a host or the hub reachable."""

import errno
import logging
import math
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol

import trio

from actors import Started, Supervisor, open_supervisor
from craze.errors import Failure
from craze.system.files import os_error_text
from craze.system.sockets import UnixListener
from protocol import jsonrpc
from protocol.codec import DecodeError
from protocol.control import limits
from protocol.control.errors import Refusal
from protocol.lines import LineSplitter

CHECK_SECONDS = 3  # These checks of the socket are nearly all the CPU that an idle host uses.
_SHORTAGE_SECONDS = 1  # Clients wait out a shorter lack of descriptors, and are not refused.
_REFUSAL_SECONDS = 0.25
_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)

log = logging.getLogger(__name__)


class ServerEndpoint(Protocol):
    """A listening socket, and the file that tells clients where it is."""

    listener: UnixListener

    @property
    def is_listed(self) -> bool:
        """Whether clients can still learn where the socket is."""

    def bind_again(self) -> None:
        """Replace `listener` with a new socket. Raises `Failure`."""


class SpareDescriptor:
    """One file descriptor, held back so that a host that has run out can tell its clients so."""

    def __init__(self) -> None:
        self._descriptor: int | None = None

    def hold(self) -> None:
        if self._descriptor is None:
            with suppress(OSError):
                self._descriptor = os.open(os.devnull, os.O_RDONLY)

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    async def refuse_one_client(self, listener: UnixListener, error: OSError) -> None:
        """Refuse the first request of the client that has waited longest, if one is waiting."""
        if not listener.has_waiting_client():
            return
        refusal = Refusal("busy", f"the host cannot take a client: {os_error_text(error)}")
        self.release()
        with (
            trio.move_on_after(_REFUSAL_SECONDS),
            suppress(OSError, trio.BrokenResourceError, DecodeError),
        ):
            async with await listener.accept() as stream:
                if isinstance(first := await _first_message(stream), jsonrpc.Request):
                    answer = jsonrpc.ErrorResponse(first.id, refusal.to_error())
                    await stream.send_all(jsonrpc.frame(answer))
        self.hold()


async def listen(
    started: Started[None],
    endpoint: ServerEndpoint,
    accept: Callable[[trio.abc.Stream], Awaitable[None]],
    on_lost: Callable[[str], None],
    spare: SpareDescriptor | None = None,
    on_rebound: Callable[[], Awaitable[None]] | None = None,
) -> None:
    """Pass each new client to `accept`, and bind again if the socket file is deleted.

    Once clients can no longer find the process, this calls `on_lost` with the reason and returns.
    The hub passes no `spare`: clients replace a hub that does not answer, and lose nothing.
    """
    started(None)
    try:
        while True:
            check_at = trio.current_time() + CHECK_SECONDS
            while stream := await _next_client(endpoint.listener, check_at, spare):
                await accept(stream)
            if not endpoint.is_listed:
                on_lost("its registry entry is gone")
                return
            if endpoint.listener.is_still_bound():
                continue
            try:
                endpoint.bind_again()
            except Failure as failure:
                on_lost(f"its socket is gone: {failure}")
                return
            log.info("the socket had gone; listening again at %s", endpoint.listener.path)
            if on_rebound:
                await on_rebound()
    finally:
        if spare:
            spare.release()


async def hold_connections(started: Started[Supervisor]) -> None:
    """Run a supervisor for the connections.

    They are not the listener's children, so that a restart of the listener drops no client.
    """
    async with open_supervisor() as connections:
        started(connections)
        await trio.sleep_forever()


async def _next_client(
    listener: UnixListener, deadline: float, spare: SpareDescriptor | None
) -> trio.SocketStream | None:
    """Accept one client, or return None at the deadline."""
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
                await spare.refuse_one_client(listener, error)
            await trio.sleep(0.1)
    return None


async def _first_message(stream: trio.SocketStream) -> jsonrpc.Message | None:
    splitter = LineSplitter(limits.INBOUND_LINE)
    async for data in stream:
        for line in splitter.feed(data):
            return jsonrpc.parse(line) if isinstance(line, bytes) else None
    return None

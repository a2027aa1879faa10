"""The web server's actors, and its stop.

    server
    ├─ listing         restartable; the list of sessions, for all pages
    ├─ finisher        landings and pull requests, which outlive their pages
    ├─ connections
    │  └─ connection   one for each TCP connection; a WebSocket runs `connection.py` in it
    └─ listener        restartable

hypercorn speaks HTTP on each connection, but the accepting is done here. Its own server has all
connections in one nursery, where an error in one would end them all.
"""

import logging
import socket
import ssl
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TypeAlias, cast

import trio
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState, Framework
from hypercorn.utils import wrap_app

from actors import (
    Restart,
    Started,
    StopStep,
    Supervisor,
    open_supervisor,
    open_tasks,
    stop_in_order,
)
from craze.errors import Failure
from craze.system.files import os_error_text
from craze.web.address import WebAddress
from craze.web.app import build_app
from craze.web.connection import SharedByPages
from craze.web.peer_stream import STATE_KEY, PeerStream
from protocol.text import MIB

MESSAGE_BYTES = 24 * MIB
MOST_CONNECTIONS = 128
_HANDSHAKE_SECONDS = 10
_SpeakHttp: TypeAlias = Callable[[PeerStream], Awaitable[None]]

log = logging.getLogger(__name__)


async def run_web_server(started: Started[WebAddress], address: WebAddress) -> None:
    """Serve until cancelled. `started` gets the address with its real port. Raises `Failure`."""
    tls = _tls_context(address)
    async with _listen(address) as listener, open_supervisor() as tree:
        address = replace(address, port=listener.socket.getsockname()[1])
        shared = SharedByPages()
        speak_http = _http_speaker(address, tls, shared)
        await tree.start("listing", shared.listing.run, on_crash=Restart(pause=1))
        await tree.start("finisher", shared.listing.finisher.run)
        connections = await tree.start("connections", _run_connections)
        accepting = await tree.start(
            "listener", _run_listener, listener, connections.value, speak_http, on_crash=Restart()
        )
        try:
            started(address)
            await trio.sleep_forever()
        finally:
            await stop_in_order(
                [
                    StopStep("stop accepting", accepting.stop),
                    StopStep("free the port", listener.aclose),
                    StopStep("close the connections", connections.stop),
                ]
            )


async def _run_connections(started: Started[Supervisor]) -> None:
    async with open_supervisor() as connections:
        started(connections)
        await trio.sleep_forever()


async def _run_listener(
    started: Started[None],
    listener: trio.SocketListener,
    connections: Supervisor,
    speak_http: _SpeakHttp,
) -> None:
    started(None)
    while True:
        peer = PeerStream(await listener.accept())
        if len(connections) < MOST_CONNECTIONS:
            await connections.start("connection", _run_peer, peer, speak_http, on_crash="isolate")
        else:
            peer.cut()


async def _run_peer(started: Started[None], peer: PeerStream, speak_http: _SpeakHttp) -> None:
    async def cut_at_the_end() -> None:
        try:
            await trio.sleep_forever()
        finally:
            peer.cut()

    async with open_tasks() as tasks:
        tasks.start_soon(cut_at_the_end)  # As a task, it hears a stop while a write is stuck.
        started(None)
        await speak_http(peer)


def _http_speaker(
    address: WebAddress, tls: ssl.SSLContext | None, shared: SharedByPages
) -> _SpeakHttp:
    config = Config()
    config.errorlog = log
    config.include_server_header = False
    config.ssl_handshake_timeout = _HANDSHAKE_SECONDS
    config.websocket_max_message_size = MESSAGE_BYTES
    app = wrap_app(cast(Framework, build_app(address, shared)), 0, "asgi")
    new_server = partial(TCPServer, app, config, WorkerContext(None))

    async def speak_http(peer: PeerStream) -> None:
        stream = trio.SSLStream(peer, tls, server_side=True, https_compatible=True) if tls else peer
        # hypercorn's annotation says TLS, but it takes a plain stream too.
        as_annotated = cast("trio.SSLStream[trio.SocketStream]", stream)
        try:
            await new_server(ConnectionState({STATE_KEY: peer}), as_annotated).run()
        except Exception as error:
            # hypercorn logs the app's errors itself. What it raises comes from parsing, and a
            # stranger must not be able to fill the terminal with tracebacks.
            log.debug("a malformed request ended its connection: %r", error)

    return speak_http


def _listen(address: WebAddress) -> trio.SocketListener:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listening = socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        cause = os_error_text(error).partition(" (while")[0]
        raise Failure(f"cannot listen on {address.local_url}: {cause}") from None
    return trio.SocketListener(trio.socket.from_stdlib_socket(listening))


def _tls_context(address: WebAddress) -> ssl.SSLContext | None:
    if address.cert is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(address.cert, address.key, password="")
    except ssl.SSLError:
        raise Failure(
            "--cert and --key must be a certificate and its key, in PEM, with no passphrase"
        ) from None
    except OSError as error:
        raise Failure(f"cannot read --cert or --key: {os_error_text(error)}") from None
    return context

"""The sandbox's only way out: an HTTP proxy, and a forwarder for each open port of this machine.

A name is looked up once, and the connection goes to the very address that was checked.
"""

import base64
import logging
import math
import re
import socket
import struct
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from urllib.parse import unquote, urlsplit

import h11
import trio

from craze.errors import Failure
from craze.store.host_patterns import LOCALHOST, HostPattern, host_of_url
from craze.system.files import os_error_text
from craze.system.http import proxy_for
from craze.workspace.sandbox.network import Address, HostDenied, Network, resolve
from protocol.frozen import frozen
from protocol.text import KIB

_CONNECTIONS = 256
"""The limit for each port. More have to wait, so a sandbox cannot use up the host's descriptors."""
_SETUP_SECONDS = 60
_HALF_CLOSED_SECONDS = 300
"""How long a connection may be silent once one side has ended. That side may be gone."""
_NEXT_ADDRESS_SECONDS = 0.25
_RESET_ON_CLOSE, _END_ON_CLOSE = struct.pack("ii", 1, 0), struct.pack("ii", 0, 0)
_READ_BYTES = 64 * KIB
_REPLACED = (b"host", b"connection", b"proxy-connection", b"proxy-authorization", b"keep-alive")
_ENDED = (OSError, trio.BrokenResourceError, trio.ClosedResourceError, trio.TooSlowError)

log = logging.getLogger(__name__)


@frozen
class Listeners:
    """Sockets that listen where the sandbox can reach them."""

    proxy: socket.socket
    forwarded: Mapping[int, socket.socket]

    def close(self) -> None:
        for each in (self.proxy, *self.forwarded.values()):
            each.close()


async def serve_proxy(
    listeners: Listeners, network: Network, on_denied: Callable[[HostPattern, str], None]
) -> None:
    """Serve the proxy and the forwarded ports until cancelled."""
    async with trio.open_nursery() as tasks:
        tasks.start_soon(_accept, listeners.proxy, partial(_proxy, network, on_denied))
        for port, listening in listeners.forwarded.items():
            tasks.start_soon(_accept, listening, partial(_forward, port))


async def _accept(
    listening: socket.socket, serve: Callable[[trio.SocketStream], Awaitable[None]]
) -> None:
    slots = trio.Semaphore(_CONNECTIONS)

    async def serve_one(client: trio.SocketStream) -> None:
        try:
            async with client:
                await serve(client)
        except _ENDED:
            pass
        except Exception:  # It costs this connection, and not the session.
            log.exception("a connection to the sandbox's proxy crashed")
        slots.release()

    listener = trio.SocketListener(trio.socket.from_stdlib_socket(listening.dup()))
    async with listener, trio.open_nursery() as connections:
        while True:
            await slots.acquire()
            try:
                connections.start_soon(serve_one, await listener.accept())
            except OSError:  # The host is out of descriptors, until some connection ends.
                slots.release()
                await trio.sleep(0.1)


async def _forward(port: int, client: trio.SocketStream) -> None:
    async with await trio.open_tcp_stream(LOCALHOST, port) as server:
        await _relay(client, server, b"")


async def _proxy(
    network: Network, on_denied: Callable[[HostPattern, str], None], client: trio.SocketStream
) -> None:
    try:
        with trio.fail_after(_SETUP_SECONDS):
            request, early = await _read_request(client)
        wanted = _destination(request)
    except (h11.RemoteProtocolError, ValueError):
        await _refuse(client, b"400 Bad Request", "this is an HTTP proxy; use CONNECT for HTTPS")
        return
    try:
        with trio.fail_after(_SETUP_SECONDS):
            server, opening = await _open(network, wanted, request)
    except HostDenied as denial:
        on_denied(wanted, str(denial))
        await _refuse(client, b"403 Forbidden", f"{wanted} is denied: {denial}")
        return
    except Failure as failure:
        await _refuse(client, b"502 Bad Gateway", f"cannot reach {wanted}: {failure}")
        return
    except trio.TooSlowError:
        why = f"{wanted} did not answer in {_SETUP_SECONDS} s"
        await _refuse(client, b"504 Gateway Timeout", why)
        return
    async with server:
        if not opening:
            await client.send_all(b"HTTP/1.1 200 Connection established\r\n\r\n")
        await _relay(client, server, opening + early)


async def _read_request(client: trio.SocketStream) -> tuple[h11.Request, bytes]:
    """Read a request's head, and return it with the bytes that came after it."""
    http = h11.Connection(h11.SERVER)
    while (event := http.next_event()) is h11.NEED_DATA:
        http.receive_data(await client.receive_some(_READ_BYTES))
    if not isinstance(event, h11.Request):
        raise ValueError("no request")
    return event, http.trailing_data[0]


def _destination(request: h11.Request) -> HostPattern:
    target = request.target.decode("ascii")
    if request.method == b"CONNECT":
        target = f"https://{target}"
    elif not target.lower().startswith("http://"):
        raise ValueError("it would be sent on without encryption")
    if wanted := host_of_url(target):
        return wanted
    raise ValueError("no host")


async def _open(
    network: Network, wanted: HostPattern, request: h11.Request
) -> tuple[trio.SocketStream, bytes]:
    """Check and connect to `wanted`. Returns the stream, and the request head to send on it.

    The head is empty for a CONNECT tunnel.
    """
    network.pattern_for(wanted)  # First, because even a DNS lookup can carry data out.
    addresses = await trio.to_thread.run_sync(resolve, wanted, abandon_on_cancel=True)
    network.check_addresses(wanted, addresses)
    is_tunnel = request.method == b"CONNECT"
    if upstream := proxy_for(f"{'https' if is_tunnel else 'http'}://{wanted}"):
        return await _open_upstream(upstream, wanted, request)
    server = await _connect(addresses, wanted.port)
    return server, b"" if is_tunnel else _head(request, wanted, _path(request))


async def _connect(addresses: list[Address], port: int) -> trio.SocketStream:
    """Connect to whichever address answers first.

    The attempts start a moment apart and overlap, since a broken IPv6 route just hangs.
    """
    opened: list[trio.SocketStream] = []
    cause = "the name is unknown"

    async def attempt(address: Address, failed: trio.Event) -> None:
        nonlocal cause
        try:
            opened.append(await trio.open_tcp_stream(str(address), port))
            attempts.cancel_scope.cancel()
        except OSError as error:
            cause = os_error_text(
                error.__cause__ if isinstance(error.__cause__, OSError) else error
            )
            failed.set()

    try:
        async with trio.open_nursery() as attempts:
            for address in addresses:
                attempts.start_soon(attempt, address, failed := trio.Event())
                with trio.move_on_after(_NEXT_ADDRESS_SECONDS):
                    await failed.wait()
        if not opened:
            raise Failure(cause)
        return opened.pop(0)
    finally:
        for spare in opened:
            spare.socket.close()


async def _open_upstream(
    url: str, wanted: HostPattern, request: h11.Request
) -> tuple[trio.SocketStream, bytes]:
    """Like `_open`, but through the user's own proxy.

    That proxy is given the host that we checked, since it might parse the client's request
    differently.
    """
    if not url.startswith("http://") or (proxy := host_of_url(url)) is None:
        raise Failure("a sandbox can go through your own proxy only if that is an http:// one")
    parts, extra = urlsplit(url), []
    if parts.username:
        login = unquote(f"{parts.username}:{parts.password or ''}").encode()
        extra.append((b"Proxy-Authorization", b"Basic " + base64.b64encode(login)))
    try:
        server = await trio.open_tcp_stream(proxy.name, proxy.port)
    except OSError:
        raise Failure(f"your proxy {proxy} does not answer") from None
    host = str(wanted).encode()
    if request.method != b"CONNECT":
        return server, _head(request, wanted, b"http://" + host + _path(request), *extra)
    with ExitStack() as unless_open:
        unless_open.callback(server.socket.close)
        status = ""
        with suppress(trio.BrokenResourceError):
            await server.send_all(_head(request, wanted, host, *extra))
            status = await _read_status(server)
        # After a refusal, it would take what the client sends next for another request.
        if not status.startswith("2"):
            raise Failure(f"your proxy {proxy} answers with {status or 'nothing'}")
        unless_open.pop_all()
    return server, b""


async def _read_status(server: trio.SocketStream) -> str:
    """Read a response's status code, byte by byte, since what follows its head is the client's."""
    head = bytearray()
    while not head.endswith((b"\n\r\n", b"\n\n")):
        if len(head) > _READ_BYTES or not (byte := await server.receive_some(1)):
            return ""
        head += byte
    return found[1].decode() if (found := re.match(rb"HTTP/\S+ (\d{3})", head)) else ""


def _path(request: h11.Request) -> bytes:
    return re.sub(rb"^\w+://[^/?#]*/?", b"/", request.target)


def _head(
    request: h11.Request, wanted: HostPattern, target: bytes, *extra: tuple[bytes, bytes]
) -> bytes:
    """Rebuild the request's head.

    The connection is closed after it, as only its host was checked.
    """
    host = str(wanted) if request.method == b"CONNECT" else str(wanted).removesuffix(":80")
    headers = [(b"Host", host.encode())]
    headers += [pair for pair in request.headers.raw_items() if pair[0].lower() not in _REPLACED]
    if request.method != b"CONNECT":
        headers.append((b"Connection", b"close"))
    lines = [b"%s %s HTTP/1.1" % (request.method, target), *map(b": ".join, (*headers, *extra))]
    return b"\r\n".join((*lines, b"", b""))


async def _refuse(client: trio.SocketStream, status: bytes, why: str) -> None:
    body = f"craze's sandbox: {why}\n".encode()
    head = b"HTTP/1.1 %s\r\nContent-Length: %d\r\nConnection: close\r\n\r\n" % (status, len(body))
    await client.send_all(head + body)


async def _relay(client: trio.SocketStream, server: trio.SocketStream, first: bytes) -> None:
    """Send `first`, and then copy bytes both ways until each side has ended, or one is cut off.

    A side that has not had all of the other's bytes is reset, so that it takes no part for a whole.
    """

    async def receive(source: trio.SocketStream) -> bytes:
        if both.cancel_scope.deadline < math.inf:
            both.cancel_scope.relative_deadline = _HALF_CLOSED_SECONDS
        try:
            return await source.receive_some(_READ_BYTES)
        except trio.BrokenResourceError:
            both.cancel_scope.cancel()
            raise

    async def copy(source: trio.SocketStream, sink: trio.SocketStream, data: bytes) -> None:
        with suppress(*_ENDED):  # If the sink is gone, what it had sent is still copied.
            sink.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            await sink.send_all(data)
            while data := await receive(source):
                await sink.send_all(data)
            sink.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _END_ON_CLOSE)
            await sink.send_eof()
        both.cancel_scope.relative_deadline = _HALF_CLOSED_SECONDS

    async with trio.open_nursery() as both:
        both.start_soon(copy, client, server, first)
        both.start_soon(copy, server, client, b"")

"""The loopback server through which an assignment's agent reaches the forge.

It forwards no HTTP. It decodes one of a fixed list of requests, and the handler makes its own calls
to the forge. So the agent can do only what that list has, and never sees the token.
"""

import hmac
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import field, replace
from typing import TypeAlias, cast

import h11
import trio

from actors import Started, open_tasks
from craze.errors import Failure, UsageError
from craze.forge.errors import Revoked
from craze.runner.forge_tools.requests import ROUTES, Refused, Request
from craze.system.environment import PROXY_BEARER_VARIABLE, PROXY_URL_VARIABLE
from protocol.codec import DecodeError, decode, encode
from protocol.frozen import frozen
from protocol.text import KIB, MIB

Serve: TypeAlias = Callable[[Request], Awaitable[object]]
REQUEST_BYTES = MIB
ANSWER_BYTES = 8 * MIB
READ_SECONDS = 10
WORK_SECONDS = 45
_CONNECTIONS = 8
_HOST = "127.0.0.1"


@frozen
class ProxyGrant:
    """What an agent needs to use the proxy, and whether it may write through it."""

    bearer: str = field(repr=False)
    port: int
    """The port to try first, or 0 for any."""
    may_write: bool

    @property
    def variables(self) -> dict[str, str]:
        url = f"http://{_HOST}:{self.port}"
        return {PROXY_URL_VARIABLE: url, PROXY_BEARER_VARIABLE: self.bearer}


class _Denied(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


async def run_proxy(started: Started[ProxyGrant], serve: Serve, grant: ProxyGrant) -> None:
    """Serve until cancelled. Raises `Revoked`. Surplus connections wait in the kernel's backlog."""

    async def serve_connections() -> None:
        while True:
            async with accepting:
                stream = await listener.accept()
            async with stream:
                with suppress(trio.BrokenResourceError, h11.ProtocolError):
                    await _serve_connection(stream, serve, grant)

    accepting = trio.Lock()
    async with await _listen(grant.port) as listener, open_tasks() as tasks:
        started(replace(grant, port=listener.socket.getsockname()[1]))
        for _ in range(_CONNECTIONS):
            tasks.start_soon(serve_connections)
        await trio.sleep_forever()


def _authorize(head: h11.Request, grant: ProxyGrant) -> type[Request]:
    """Check a request's bearer, route and size before its body is read. Return its type."""
    headers = dict(head.headers)
    if not hmac.compare_digest(
        headers.get(b"authorization", b""), f"Bearer {grant.bearer}".encode()
    ):
        raise _Denied(401, "that is not this assignment's bearer")
    if head.method != b"POST" or (kind := ROUTES.get(head.target.decode("latin-1"))) is None:
        raise _Denied(404, "the proxy has no such route")
    if kind.WRITES and not grant.may_write:
        raise _Denied(403, "this assignment is read-only")
    if int(headers.get(b"content-length", 0)) > REQUEST_BYTES:
        raise _too_large()
    return kind


async def _listen(port: int) -> trio.SocketListener:
    with suppress(OSError):
        return (await trio.open_tcp_listeners(port, host=_HOST))[0]
    return (await trio.open_tcp_listeners(0, host=_HOST))[0]


async def _serve_connection(stream: trio.SocketStream, serve: Serve, grant: ProxyGrant) -> None:
    http = h11.Connection(h11.SERVER, max_incomplete_event_size=16 * KIB)
    try:
        status, body = 200, await _answer(serve, await _read(stream, http, grant))
    except _Denied as denied:
        status, body = denied.status, encode(Refused(str(denied)))
    headers = [
        ("content-type", "application/json"),
        ("content-length", str(len(body))),
        ("connection", "close"),
    ]
    with trio.move_on_after(READ_SECONDS):
        await stream.send_all(http.send(h11.Response(status_code=status, headers=headers)) + body)
        await stream.send_eof()
        # Closing with bytes unread would reset the connection, and lose the answer.
        async for _ in stream:
            pass


async def _read(stream: trio.SocketStream, http: h11.Connection, grant: ProxyGrant) -> Request:
    kind, body = None, b""
    with trio.move_on_after(READ_SECONDS):
        while True:
            match event := http.next_event():
                case h11.Request():
                    kind = _authorize(event, grant)
                case h11.Data():
                    if len(body := body + event.data) > REQUEST_BYTES:
                        raise _too_large()
                case h11.EndOfMessage() if kind:
                    return _decoded(kind, body)
                case h11.NEED_DATA:
                    http.receive_data(await stream.receive_some())
                case _:
                    raise trio.BrokenResourceError
    raise _Denied(408, f"the request took more than {READ_SECONDS} s")


def _decoded(kind: type[Request], body: bytes) -> Request:
    try:
        return cast(Request, decode(kind, body))
    except DecodeError as error:
        raise _Denied(400, str(error)) from None


async def _answer(serve: Serve, request: Request) -> bytes:
    with trio.move_on_after(WORK_SECONDS):
        try:
            body = encode(await serve(request))
        except Revoked:
            raise
        except Failure as failure:
            raise _Denied(400 if isinstance(failure, UsageError) else 422, str(failure)) from None
        if len(body) > ANSWER_BYTES:
            raise _Denied(502, f"the answer is over {ANSWER_BYTES // MIB} MiB")
        return body
    raise _Denied(504, f"the forge took more than {WORK_SECONDS} s; a write may have been made")


def _too_large() -> _Denied:
    return _Denied(413, f"a request is at most {REQUEST_BYTES // MIB} MiB")

"""What the server answers: static files to anyone, and one WebSocket to a paired device.

Every address but those two gives the same page, which holds nothing private. So no HTTP request
reads or changes anything, and the WebSocket is the only thing to guard.
"""

import logging
import math
from contextlib import suppress
from functools import partial
from pathlib import Path

import h11
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from actors import move_on_when
from craze.errors import Failure
from craze.web.address import WebAddress
from craze.web.connection import SharedByPages, run_connection
from craze.web.pairing import NOT_PAIRED, NotAdmitted, PairingAttempts, admit, wait_for_revocation
from craze.web.peer_stream import GREETING_BYTES, STRANGER_BYTES, peer_of

STATIC = Path(__file__).parent / "static"
_SOCKET_PATH = "/ws"
_SERVER_ERROR = 1011
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "connect", "manifest", "worker")),
    "img-src 'self' data: blob:",
    *(f"{directive} 'none'" for directive in ("base-uri", "form-action", "frame-ancestors")),
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",  # A browser asks each time, so an upgrade shows at once.
}

log = logging.getLogger(__name__)


def build_app(address: WebAddress, shared: SharedByPages) -> ASGIApp:
    routes = [
        WebSocketRoute(_SOCKET_PATH, partial(_serve_socket, address, PairingAttempts(), shared)),
        Mount("/static", StaticFiles(directory=STATIC)),
        Route("/{path:path}", _page),
    ]
    return partial(_guard, address, GZipMiddleware(Starlette(routes=routes)))


async def _guard(
    address: WebAddress, app: ASGIApp, scope: Scope, receive: Receive, send: Send
) -> None:
    """Refuse a request from the wrong place, and put the policy on every response."""

    async def send_with_policy(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).update(_HEADERS)
        await send(message)

    peer_of(scope).allow(GREETING_BYTES if scope["type"] == "websocket" else STRANGER_BYTES)
    with suppress(h11.LocalProtocolError):  # hypercorn has refused the rest of the request already.
        if not (refusal := _refusal(address, scope)):
            await app(scope, receive, send_with_policy)
        elif scope["type"] == "websocket":
            await WebSocket(scope, receive, send).close()
        else:
            await PlainTextResponse(refusal, 403)(scope, receive, send_with_policy)


def _refusal(address: WebAddress, scope: Scope) -> str | None:
    headers = Headers(scope=scope)
    host, origin = headers.get("host", ""), headers.get("origin")
    if scope["http_version"] == "2":  # Its many requests at once would share one allowance.
        return "craze web speaks only HTTP/1.1.\n"
    if not address.allows_host(host):
        return "craze web does not answer to this name. Start it with --url and this address.\n"
    if scope["type"] == "websocket" and scope["path"] != _SOCKET_PATH:
        return "craze web has no such WebSocket.\n"
    if origin is None and scope["type"] == "http":
        return None
    if not address.allows_origin(origin or "", host):
        return "craze web answers only its own page.\n"
    return None


async def _page(_: Request) -> Response:
    return FileResponse(STATIC / "index.html")


async def _serve_socket(
    address: WebAddress, attempts: PairingAttempts, shared: SharedByPages, socket: WebSocket
) -> None:
    with suppress(WebSocketDisconnect):
        await socket.accept()
        try:
            device = await admit(socket, attempts, address.url_behind(socket.headers["origin"]))
            peer_of(socket.scope).allow(math.inf)
            async with move_on_when(partial(wait_for_revocation, device)) as revocation:
                await run_connection(socket, shared)
            if revocation.cancel_called:
                await _close(socket, NOT_PAIRED, "This device was revoked.")
        except NotAdmitted as refusal:
            await _close(socket, refusal.code, str(refusal))
        except Failure as failure:  # Nobody gets in, or stays, while the devices cannot be read.
            log.warning("%s", failure)
            await _close(socket, _SERVER_ERROR, "craze web has failed. Its terminal says why.")


async def _close(socket: WebSocket, code: int, reason: str) -> None:
    if socket.application_state is WebSocketState.CONNECTED:
        await socket.close(code, reason)

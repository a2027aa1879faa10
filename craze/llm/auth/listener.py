"""The loopback page that the browser comes back to, for the length of one sign-in."""

import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Literal, TypeAlias
from urllib.parse import parse_qsl

import h11
import trio

from craze.llm.auth.redirect import CALLBACK_PATH, HOST, LONGEST_ADDRESS

Verdict: TypeAlias = Literal["accepted", "other_attempt", "not_ours", "over"]
Judge: TypeAlias = Callable[[Mapping[str, str]], Verdict]
PAGES: Mapping[Verdict, tuple[int, str]] = {
    "accepted": (200, "craze has ChatGPT's answer. You can close this page."),
    "other_attempt": (400, "This is another sign-in attempt. Use the address that craze shows."),
    "not_ours": (400, "This is no answer to craze's sign-in."),
    "over": (410, "This sign-in is over. You can close this page."),
}
_HEADERS = [
    ("content-type", "text/plain; charset=utf-8"),
    ("cache-control", "no-store"),
    ("referrer-policy", "no-referrer"),
    ("connection", "close"),
]
_REQUEST_SECONDS = 10
_HEAD_BYTES = 4 * LONGEST_ADDRESS  # Browsers add the cookies of every other local server.


def bind(port: int) -> trio.SocketListener:
    """Raises `OSError`."""
    return trio.SocketListener(trio.socket.from_stdlib_socket(socket.create_server((HOST, port))))


async def serve(listener: trio.SocketListener, judge: Judge) -> None:
    await trio.serve_listeners(partial(_answer, judge), [listener])


async def _answer(judge: Judge, stream: trio.SocketStream) -> None:
    http = h11.Connection(h11.SERVER, max_incomplete_event_size=_HEAD_BYTES)
    with (
        trio.move_on_after(_REQUEST_SECONDS),
        suppress(h11.ProtocolError, trio.BrokenResourceError),
    ):
        while (request := http.next_event()) is h11.NEED_DATA:
            http.receive_data(await stream.receive_some())
        if isinstance(request, h11.Request):
            status, text = _page(request, judge)
            length = ("content-length", str(len(text)))
            head = http.send(h11.Response(status_code=status, headers=[*_HEADERS, length]))
            with trio.move_on_after(1, shield=True):  # A decline ends the sign-in at once.
                await stream.send_all(head + text.encode())


def _page(request: h11.Request, judge: Judge) -> tuple[int, str]:
    path, _, query = request.target.decode("ascii", "replace").partition("?")
    if request.method != b"GET" or path != CALLBACK_PATH:
        return 404, "Not found."
    return PAGES[judge(dict(parse_qsl(query)))]

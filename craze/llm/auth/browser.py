"""The browser's part in a sign-in: opening it, and the loopback page that it comes back to."""

import socket
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Literal, TypeAlias
from urllib.parse import parse_qsl

import h11
import trio

from craze.llm.auth.redirect import CALLBACK_PATH, HOST, LONGEST_ADDRESS

_OPENER_SECONDS = 2
VisitResult: TypeAlias = Literal["accepted", "other_attempt", "not_ours", "over"]
OnVisit: TypeAlias = Callable[[Mapping[str, str]], VisitResult]
PAGES: Mapping[VisitResult, tuple[int, str]] = {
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


def opener(environ: Mapping[str, str], platform: str = sys.platform) -> str:
    """The program that opens a URL, or "" if the user would not see its window."""
    if any(map(environ.get, ("SSH_CONNECTION", "SSH_CLIENT", "SSH_TTY"))):
        return ""
    if platform == "darwin":
        return "open"
    return "xdg-open" if environ.get("DISPLAY") or environ.get("WAYLAND_DISPLAY") else ""


async def open_address(program: str, address: str) -> bool:
    """Open `address`, and return whether that seems to have worked.

    An opener that keeps running has become the browser, so it is left to outlive craze.
    """
    nowhere = subprocess.DEVNULL
    try:
        process = await trio.lowlevel.open_process(
            [program, address],
            stdin=nowhere,
            stdout=nowhere,
            stderr=nowhere,
            start_new_session=True,
        )
    except OSError:
        return False
    with trio.move_on_after(_OPENER_SECONDS):
        await process.wait()
    return not process.returncode


def bind(port: int) -> trio.SocketListener:
    """Listen on a loopback port. Raises `OSError`."""
    return trio.SocketListener(trio.socket.from_stdlib_socket(socket.create_server((HOST, port))))


async def serve(listener: trio.SocketListener, on_visit: OnVisit) -> None:
    """Answer the browser until cancelled. `on_visit` gets each query, and picks the page."""
    await trio.serve_listeners(partial(_serve_visit, on_visit), [listener])


async def _serve_visit(on_visit: OnVisit, stream: trio.SocketStream) -> None:
    http = h11.Connection(h11.SERVER, max_incomplete_event_size=_HEAD_BYTES)
    with (
        trio.move_on_after(_REQUEST_SECONDS),
        suppress(h11.ProtocolError, trio.BrokenResourceError),
    ):
        while (request := http.next_event()) is h11.NEED_DATA:
            http.receive_data(await stream.receive_some())
        if isinstance(request, h11.Request):
            status, text = _page(request, on_visit)
            length = ("content-length", str(len(text)))
            head = http.send(h11.Response(status_code=status, headers=[*_HEADERS, length]))
            # Shielded, since a declined sign-in cancels us at once.
            with trio.move_on_after(1, shield=True):
                await stream.send_all(head + text.encode())


def _page(request: h11.Request, on_visit: OnVisit) -> tuple[int, str]:
    path, _, query = request.target.decode("ascii", "replace").partition("?")
    if request.method != b"GET" or path != CALLBACK_PATH:
        return 404, "Not found."
    return PAGES[on_visit(dict(parse_qsl(query)))]

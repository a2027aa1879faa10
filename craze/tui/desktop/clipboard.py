"""Reading and writing the system clipboard with pbcopy, wl-clipboard or xclip."""

import os
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple

import trio

from craze.tui.desktop.programs import output_of

_XCLIP = ("xclip", "-selection", "clipboard")
_APPLE_PNG = "«data PNGf".encode()


class _Programs(NamedTuple):
    write: tuple[str, ...]
    text: tuple[str, ...]
    image: tuple[str, ...]


def over_ssh() -> bool:
    return bool(os.environ.get("SSH_CONNECTION") or os.environ.get("SSH_TTY"))


async def write_clipboard(text: str) -> None:
    for programs in _programs():
        # These programs leave a child that serves the selection, so no process group is ended.
        with trio.move_on_after(3), suppress(OSError, subprocess.CalledProcessError):
            quiet = subprocess.DEVNULL
            await trio.run_process(programs.write, stdin=text.encode(), stdout=quiet, stderr=quiet)
            return


async def clipboard_text() -> bytes | None:
    for programs in _programs():
        if data := await output_of(programs.text):
            return data
    return None


async def clipboard_image() -> bytes | None:
    """Return the clipboard's image as PNG, or None. macOS prints it as hex digits."""
    for programs in _programs():
        if data := await output_of(programs.image, limit=48 << 20):
            is_hex = data.startswith(_APPLE_PNG)
            digits = data[len(_APPLE_PNG) :].decode("ascii", "ignore") if is_hex else ""
            return bytes.fromhex(digits) if is_hex else data
    return None


def _programs() -> list[_Programs]:
    found = []
    if sys.platform == "darwin":
        script = ("osascript", "-e", "the clipboard as «class PNGf»")
        found.append(_Programs(("pbcopy",), ("pbpaste",), script))
    if os.environ.get("WAYLAND_DISPLAY"):
        paste = ("wl-paste", "--no-newline", "--type")
        found.append(_Programs(("wl-copy",), (*paste, "text"), (*paste, "image/png")))
    if os.environ.get("DISPLAY"):
        found.append(_Programs(_XCLIP, (*_XCLIP, "-o"), (*_XCLIP, "-o", "-t", "image/png")))
    return found

"""The system clipboard, through whichever of the usual programs is there."""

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
        # Not in a group of its own: these leave a child behind, which serves the selection.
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

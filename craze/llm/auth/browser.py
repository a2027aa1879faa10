"""Opening an address in the browser of the desktop that craze runs on."""

import subprocess
import sys
from collections.abc import Mapping

import trio

_VERDICT_SECONDS = 2


def opener(environ: Mapping[str, str], platform: str = sys.platform) -> str:
    """The program to use, or nothing where its window would not be in front of the user."""
    if any(map(environ.get, ("SSH_CONNECTION", "SSH_CLIENT", "SSH_TTY"))):
        return ""
    if platform == "darwin":
        return "open"
    return "xdg-open" if environ.get("DISPLAY") or environ.get("WAYLAND_DISPLAY") else ""


async def open_address(program: str, address: str) -> bool:
    """An opener that keeps running has become the browser, so it is left to outlive craze."""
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
    with trio.move_on_after(_VERDICT_SECONDS):
        await process.wait()
    return not process.returncode

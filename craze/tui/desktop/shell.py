"""A `!` command: run by the user's shell, with no terminal, for a bounded time."""

import codecs
import os
import subprocess
from collections.abc import Callable

import trio

from actors import open_tasks
from craze.system.child import end_group, open_group
from protocol.text import KIB, size, tail

TIME_LIMIT = 120
KEPT_BYTES = 16 * KIB
TRUNCATED = "[craze: output truncated]\n"
_GRACE_SECONDS = 3
_DRAIN_SECONDS = 1


async def run_shell(command: str, cwd: str, show: Callable[[str], None]) -> int | None:
    """The exit status, or None at the time limit. `show` gets the output so far.

    Raises `OSError`. Cancelling it ends the command's whole process group.
    """
    argv = [os.environ.get("SHELL") or "/bin/sh", "-c", command]
    piped = open_group(
        argv, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, grace=_GRACE_SECONDS
    )
    async with piped as process, open_tasks() as tasks:
        drained = trio.Event()
        tasks.start_soon(_follow, process, show, drained)
        with trio.move_on_after(TIME_LIMIT):
            status = await process.wait()
            await end_group(process, _GRACE_SECONDS)  # A child left behind holds the pipe open.
            with trio.move_on_after(_DRAIN_SECONDS):
                await drained.wait()
            return status if status >= 0 else 128 - status
    return None


async def _follow(process: trio.Process, show: Callable[[str], None], drained: trio.Event) -> None:
    assert process.stdout
    decoder, kept, marker = codecs.getincrementaldecoder("utf-8")("replace"), "", ""
    async for data in process.stdout:
        kept += decoder.decode(data)
        if size(kept) > KEPT_BYTES:
            kept, marker = tail(kept, KEPT_BYTES), TRUNCATED
        show(marker + kept)
    drained.set()

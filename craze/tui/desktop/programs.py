"""Running other programs: a helper for its output, the user's editor, and a `!` command."""

import codecs
import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import trio

from actors import open_tasks
from craze.errors import Failure
from craze.system.child import end_group, open_group
from craze.system.files import os_errors_as, read_text
from craze.system.user_programs import editor_command, shell_program
from craze.workspace.worktrees.ports import port_variables_at
from protocol.text import KIB, MIB, size, tail

TIME_LIMIT = 120
KEPT_BYTES = 16 * KIB
TRUNCATED = "[craze: output truncated]\n"
_GRACE_SECONDS = 3
_DRAIN_SECONDS = 1


async def output_of(
    argv: Sequence[str], *, cwd: str | None = None, seconds: float = 3, limit: int = 32 * MIB
) -> bytes | None:
    """Return a program's output, or None if it is missing, fails or takes too long.

    Reading stops soon after `limit` bytes.
    """
    with trio.move_on_after(seconds), suppress(OSError):
        async with open_group(argv, cwd=cwd, stdout=subprocess.PIPE, grace=0.2) as process:
            assert process.stdout
            output = bytearray()
            async for data in process.stdout:
                output += data
                if len(output) > limit:
                    return bytes(output)
            return bytes(output) if await process.wait() == 0 else None
    return None


async def edit_in_editor(text: str) -> str:
    """Open `text` in the user's editor, and return what was saved.

    The caller must have suspended the display. Raises `Failure`.
    """
    editor = editor_command()
    with (
        os_errors_as(f"could not run {editor[0]}"),
        tempfile.TemporaryDirectory(prefix="craze-") as folder,
    ):
        path = Path(folder, "prompt.md")
        await trio.Path(path).write_text(text, "utf-8")
        done = await trio.run_process([*editor, path], stdin=None, check=False)
        if done.returncode:
            raise Failure(f"{editor[0]} exited with status {done.returncode}; the draft is kept")
        return read_text(path).rstrip("\n")


async def run_shell(command: str, cwd: str, show: Callable[[str], None]) -> int | None:
    """Run `command` in the user's shell, with no terminal.

    Return its exit status, or None if it reached the time limit. `show` is called with the output
    so far. Cancelling ends the command's whole process group. Raises `OSError`.
    """
    argv = [shell_program(), "-c", command]
    piped = open_group(
        argv,
        cwd=cwd,
        env={**os.environ, **port_variables_at(cwd)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        grace=_GRACE_SECONDS,
    )
    async with piped as process, open_tasks() as tasks:
        drained = trio.Event()
        tasks.start_soon(_read_output, process, show, drained)
        with trio.move_on_after(TIME_LIMIT):
            status = await process.wait()
            await end_group(process, _GRACE_SECONDS)  # A child left behind holds the pipe open.
            with trio.move_on_after(_DRAIN_SECONDS):
                await drained.wait()
            return status if status >= 0 else 128 - status
    return None


async def _read_output(
    process: trio.Process, show: Callable[[str], None], drained: trio.Event
) -> None:
    assert process.stdout
    decoder, kept, marker = codecs.getincrementaldecoder("utf-8")("replace"), "", ""
    async for data in process.stdout:
        kept += decoder.decode(data)
        if size(kept) > KEPT_BYTES:
            kept, marker = tail(kept, KEPT_BYTES), TRUNCATED
        show(marker + kept)
    drained.set()

"""Running a command line that the user wrote, and keeping the end of its output."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import trio

from actors import open_tasks
from craze.errors import Failure
from craze.system.child import GroupWatcher, open_group
from craze.system.environment import NO_EDITOR, agent_environment
from craze.system.files import os_error_text
from craze.system.terminal_text import strip_controls
from protocol.frozen import frozen
from protocol.text import KIB, MIB, truncate_start

OUTPUT_BYTES = 16 * KIB

Confine: TypeAlias = Callable[[Sequence[str]], list[str]]
"""Turns a command line into one that runs it in a sandbox."""


@frozen
class ShellResult:
    exit_code: int
    """The status as a shell reports it: 128 plus the number, for a signal."""
    output: str
    """The end of stdout and stderr together."""


async def run_shell(
    command: str,
    directory: Path,
    *,
    variables: Mapping[str, str] | None = None,
    confine: Confine = list,
    watcher: GroupWatcher | None = None,
) -> ShellResult:
    """Run `command` with `/bin/sh` until the shell exits, then end whatever it left running.

    Raises `Failure` if it cannot be started.
    """
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    kept = bytearray()
    try:
        async with (
            open_group(
                confine(["/bin/sh", "-c", command]),
                cwd=directory,
                env=agent_environment({**NO_EDITOR, "PWD": str(directory), **(variables or {})}),
                stdout=writer,
                stderr=writer,
                watcher=watcher,
            ) as process,
            open_tasks() as tasks,
        ):
            tasks.start_soon(_keep_reading, reader, kept)
            status = await process.wait()
        _read_some(reader, kept)
    except OSError as error:
        raise Failure(f"cannot run a command in {directory}: {os_error_text(error)}") from None
    finally:
        os.close(reader)
        os.close(writer)
    output = truncate_start(
        strip_controls(kept.decode("utf-8", "replace")).strip("\n"), OUTPUT_BYTES
    )
    return ShellResult(status if status >= 0 else 128 - status, output)


async def _keep_reading(pipe: int, kept: bytearray) -> None:
    while True:
        await trio.lowlevel.wait_readable(pipe)
        _read_some(pipe, kept)


def _read_some(pipe: int, kept: bytearray) -> None:
    with suppress(BlockingIOError):
        kept += os.read(pipe, MIB)
    del kept[: -4 * OUTPUT_BYTES]

"""Running a child process, and ending its whole process group when the block that ran it ends."""

import errno
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import IO, Protocol

import trio

from craze.system.processes import (
    SPAWNER_VARIABLE,
    exists,
    group_members,
    signal_group,
    spawner_mark,
)
from craze.system.terminal_text import row_text

_EXIT_ON_EOF_SECONDS = 0.1
_EXIT_ON_KILL_SECONDS = 2.0
_POLL_SECONDS = 0.02
_SHORT_COMMAND_SECONDS = 60


class GroupWatcher(Protocol):
    """Is told of each process group, so that another process can end it if this one is killed."""

    def started(self, pgid: int) -> None: ...

    def ended(self, pgid: int) -> None: ...


@asynccontextmanager
async def open_group(
    argv: Sequence[str],
    *,
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    stdin: int | None = subprocess.DEVNULL,
    stdout: int | None = subprocess.DEVNULL,
    stderr: int | None = subprocess.DEVNULL,
    watcher: GroupWatcher | None = None,
    grace: float = 2.0,
) -> AsyncIterator[trio.Process]:
    """Run `argv` as the leader of a new POSIX session, or raise `OSError`.

    Leaving the block, even by cancellation, runs `end_group` and closes the pipes.
    """
    marked = {**(os.environ if env is None else env), SPAWNER_VARIABLE: spawner_mark()}
    await trio.lowlevel.checkpoint()
    try:
        # Trio's `open_process` starts a child from a thread that ends after ten idle seconds.
        # Linux then signals a child that has asked to die with its parent, as Grok does.
        child = subprocess.Popen(  # noqa: ASYNC220
            argv,
            cwd=cwd,
            env=marked,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
    except ValueError as error:  # A NUL in an argument, or an `=` in a variable's name.
        raise OSError(errno.EINVAL, str(error)) from None
    process = trio.Process._create(child, *map(_stream, (child.stdin, child.stdout, child.stderr)))
    try:
        if watcher:
            watcher.started(process.pid)
        yield process
    finally:
        await end_group(process, grace)
        for pipe in (process.stdout, process.stderr):
            if pipe:
                with trio.CancelScope(shield=True):
                    await pipe.aclose()
        if watcher:
            watcher.ended(process.pid)


async def end_group(process: trio.Process, grace: float = 2.0) -> None:
    """Close stdin, send TERM to the group, and send KILL after `grace` seconds.

    It cannot be cancelled, and each of its waits has a deadline.
    """
    with trio.move_on_after(_EXIT_ON_EOF_SECONDS, shield=True):
        if process.stdin:
            await process.stdin.aclose()
            await process.wait()
    for number, seconds in ((signal.SIGTERM, grace), (signal.SIGKILL, _EXIT_ON_KILL_SECONDS)):
        if _id_was_reused(process):
            return
        signal_group(process.pid, number)
        with trio.move_on_after(seconds, shield=True):
            await process.wait()
            while group_members(process.pid):  # noqa: ASYNC110 - only children can be awaited
                await trio.sleep(_POLL_SECONDS)
            return


def run_for_error(argv: Sequence[str], stdin: int = subprocess.DEVNULL) -> str | None:
    """Run a short command, blocking. Return its last line of stderr if it fails, or else None."""
    try:
        done = subprocess.run(
            argv, stdin=stdin, capture_output=True, cwd="/", timeout=_SHORT_COMMAND_SECONDS
        )
    except subprocess.TimeoutExpired:
        return f"it did not start in {_SHORT_COMMAND_SECONDS} s"
    if done.returncode == 0:
        return None
    last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return row_text(last_line, 300) or describe_exit(done.returncode)


def describe_exit(returncode: int) -> str:
    """Put a return code in words: `exit status 1`, or `signal: killed`."""
    if returncode >= 0:
        return f"exit status {returncode}"
    name = signal.strsignal(-returncode) or str(-returncode)
    return f"signal: {name.partition(':')[0].lower()}"  # macOS says "Killed: 9".


def _stream(pipe: IO[bytes] | None) -> trio.lowlevel.FdStream | None:
    if pipe is None:
        return None
    with pipe:
        return trio.lowlevel.FdStream(os.dup(pipe.fileno()))


def _id_was_reused(process: trio.Process) -> bool:
    """Whether another process now has the child's id.

    The kernel reuses a leader's id only once its whole group is gone, so nothing is left to signal.
    """
    return process.poll() is not None and exists(process.pid)

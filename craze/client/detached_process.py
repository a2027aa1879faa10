"""Starting a craze process that outlives its spawner, and the pipe on which it reports ready."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import trio

from craze.client import starter
from craze.errors import Failure
from craze.store.config import load_config
from craze.store.host_logs import see_log
from craze.system.directories import check_socket_path, private_directory
from craze.system.environment import LOCATING_VARIABLES, PYTHON_VARIABLES
from craze.system.files import os_error_text
from craze.system.interpreter import module_command
from craze.system.processes import is_running, may_still_run, start_time
from craze.system.stdio import read_some
from protocol.control.spawn import READY_LINE_BYTES

HOST_MARK, HUB_MARK = "CRAZE_HOST_CHILD", "CRAZE_HUB_CHILD"
_READY_FD = "CRAZE_READY_FD"
_POLL_SECONDS = 0.02
_KILL_SECONDS = 2.0
_RETRY_STARTER_SECONDS = 60
# This program starts its arguments as an orphan, and prints the pid. `posix_spawn(setsid=True)`
# would be shorter, but a Python built against an old libc, as conda's is, lacks it.
_DOUBLE_FORK = """\
import os, sys
if pid := os.fork():
    print(pid)
else:
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.execv(sys.argv[1], sys.argv[1:])
"""


class DetachedProcess:
    """A process from `spawn_detached`. Call `first_line`, `end` or `leave`, to close its pipe."""

    def __init__(self, pid: int, ready_pipe: int | None) -> None:
        self.pid = pid
        self._start = start_time(pid)
        self._had_exited = not is_running(pid)
        self._pipe = ready_pipe

    @property
    def is_running(self) -> bool:
        return not self._had_exited and may_still_run(self.pid, self._start)

    async def first_line(self) -> bytes:
        """The line that the process wrote on its ready pipe. Empty if it exited without one."""
        data = b""
        try:
            while self._pipe is not None and b"\n" not in data and len(data) <= READY_LINE_BYTES:
                if not (chunk := await read_some(self._pipe)):
                    break
                data += chunk
        finally:
            self._close_pipe()
        return data.partition(b"\n")[0]

    def leave(self) -> None:
        """Let the process run on, and stop listening to it."""
        self._close_pipe()

    def terminate(self) -> None:
        """Ask the process to stop, without waiting for it."""
        self._signal(signal.SIGTERM)

    async def exits_within(self, seconds: float) -> bool:
        with trio.move_on_after(seconds):
            while self.is_running:  # noqa: ASYNC110 - it need not be our child
                await trio.sleep(_POLL_SECONDS)
        return not self.is_running

    async def end(self, grace: float) -> bool:
        """Send TERM, and KILL after `grace`, even if cancelled. Says whether TERM was enough."""
        self._close_pipe()
        with trio.CancelScope(shield=True):
            self.terminate()
            if not (obeyed := await self.exits_within(grace)):
                self._signal(signal.SIGKILL)
                await self.exits_within(_KILL_SECONDS)
        return obeyed

    def _signal(self, number: int) -> None:
        if self.is_running:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def _close_pipe(self) -> None:
        pipe, self._pipe = self._pipe, None
        if pipe is not None:
            trio.lowlevel.notify_closing(pipe)
            os.close(pipe)


def spawn_detached(
    arguments: Sequence[str],
    *,
    mark: str,
    env: Mapping[str, str],
    log: Path,
    cwd: str | Path = "/",
    reparent: bool = False,
) -> DetachedProcess:
    """Run `craze ARGUMENTS` in a session of its own, or raise `Failure`.

    Its stderr is `log` from the start, so even a failed import leaves a trace. With `reparent`
    it is no descendant of this process, and survives whoever kills our whole tree.
    """
    try:
        with ExitStack() as ours, ExitStack() as unless_started:
            stderr = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            ours.callback(os.close, stderr)
            ready, childs_end = os.pipe()
            ours.callback(os.close, childs_end)
            unless_started.callback(os.close, ready)
            env = {**env, mark: "1", _READY_FD: str(childs_end)}
            pid = _fork_from_starter(arguments, env, cwd, stderr, childs_end) or _execute(
                [*module_command("craze"), *arguments], env, cwd, stderr, [childs_end], reparent
            )
            if not pid:
                raise Failure(f"cannot start a detached process{see_log(log)}")
            unless_started.pop_all()
            return DetachedProcess(pid, ready)
    except OSError as error:
        raise Failure(f"cannot start craze {arguments[0]}: {os_error_text(error)}") from None


def start_starter(env: Mapping[str, str]) -> None:
    """Start the warm starter if it is wanted and absent, and do not wait for it. Never raises."""
    path = starter.socket_path(dict(env))
    if not path or os.path.lexists(path) or not load_config().starter:
        return
    names = (*LOCATING_VARIABLES, *PYTHON_VARIABLES, "XDG_RUNTIME_DIR")
    kept = {k: v for k, v in env.items() if k in names or k.startswith(starter.LOADER_PREFIXES)}
    claim = Path(path).with_suffix(starter.CLAIM_SUFFIX)
    with suppress(OSError, Failure):
        check_socket_path(claim)
        private_directory(claim.parent)
        # The claim lets one of many commands start it. A starter that fails leaves it in place.
        with suppress(FileNotFoundError):
            if not 0 <= time.time() - claim.stat().st_mtime < _RETRY_STARTER_SECONDS:
                claim.unlink()
        claim.touch(0o600, exist_ok=False)
        _execute(module_command("craze.starter"), kept, "/", subprocess.DEVNULL, [], True)


def _fork_from_starter(
    arguments: Sequence[str], env: dict[str, str], cwd: str | Path, stderr: int, ready: int
) -> int:
    """Have the warm starter start the process, and return its pid, or 0 if it did not."""
    if not (path := starter.socket_path(env)):
        return 0
    argv = [*module_command("craze"), *arguments]
    request: dict[str, object] = {"argv": argv, "words": list(arguments), "env": env, "mask": []}
    with Path(os.devnull).open("r+b") as null:
        descriptors = {0: null.fileno(), 1: null.fileno(), 2: stderr, ready: ready}
        forked = starter.fork(path, request, descriptors, os.fspath(cwd))
    if not forked:
        start_starter(env)
        return 0
    pid, connection = forked
    connection.close()
    return pid


def _execute(
    argv: Sequence[str],
    env: Mapping[str, str],
    cwd: str | Path,
    stderr: int,
    pass_fds: list[int],
    reparent: bool,
) -> int:
    """Start a new interpreter, and return its pid, or 0 if it could not be reparented."""
    child = subprocess.Popen(
        [sys.executable, "-IS", "-c", _DOUBLE_FORK, *argv] if reparent else argv,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE if reparent else subprocess.DEVNULL,
        stderr=stderr,
        pass_fds=pass_fds,
        cwd=cwd,
        env=env,
        start_new_session=True,
    )
    if reparent:
        printed = child.communicate()[0].strip()
        return int(printed) if printed.isdigit() else 0
    # The child outlives every nursery, so a thread waits to reap it.
    threading.Thread(target=child.wait, name="reaper", daemon=True).start()
    return child.pid


class ReadyPipe:
    """The child's end of the ready pipe. A process that was started by hand has none."""

    def __init__(self, mark: str) -> None:
        """Take the pipe out of the environment, and keep it from our own children."""
        marked, number = os.environ.pop(mark, ""), os.environ.pop(_READY_FD, "")
        self._descriptor: int | None = None
        if marked:
            with suppress(ValueError, OverflowError, OSError):
                os.set_inheritable(int(number), False)
                self._descriptor = int(number)
        self.was_spawned = self._descriptor is not None

    def announce(self, line: bytes) -> None:
        """Write the ready line. Later calls do nothing, and a vanished spawner is no error."""
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with suppress(OSError), os.fdopen(descriptor, "wb") as pipe:
                pipe.write(line + b"\n")

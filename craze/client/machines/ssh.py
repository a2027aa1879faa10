"""Running a command on another machine through `ssh`, with its input and output as a stream."""

import hashlib
import os
import re
import shlex
import subprocess
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import trio

from actors import open_tasks
from craze.client.connection import ConnectionLost
from craze.client.hub import GREETING_SECONDS
from craze.client.hub_finder import NoHubRunning
from craze.client.transport import Dialer, Unreachable
from craze.errors import Failure
from craze.store.callers import require_no_limit
from craze.store.config_tables import MachineConfig as SshRoute
from craze.store.paths import socket_path
from craze.system.files import os_error_text
from craze.system.terminal_text import row_text
from protocol.text import MIB

DESTINATION_FORMS = "an SSH destination: host, user@host or ssh://user@host:port"
# The pattern is narrow, because a `ProxyCommand` passes the host and the user to a shell.
_DESTINATION = re.compile(r"(ssh://)?(\w[\w.+@-]*@)?(\[[\w:.%]+\]|[\w:])[\w.:%-]*", re.ASCII)
_OPTIONS = (
    "BatchMode=yes",  # A password prompt would write over the TUI.
    "ConnectTimeout=8",
    "ServerAliveInterval=5",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
)
# A shell that `sshd` starts for one command has not read the user's profile.
_USUAL_BIN_DIRS = "$HOME/.local/bin:/opt/homebrew/bin:/usr/local/bin:/home/linuxbrew/.linuxbrew/bin"
_CONTROL_PATH = re.compile(r"[\w./-]{1,86}", re.ASCII)  # `ssh` expands it, and adds 17 bytes.
_HOME_MARK = b"craze-home="
_OUTPUT_MARK, _OUTPUT_BYTES = b"craze-output", 32 * MIB
_NO_HUB, _NOT_FOUND = 3, 127
_EXIT_SECONDS = 2


def is_destination(text: str) -> bool:
    return _DESTINATION.fullmatch(text) is not None


def bridge_dialer(route: SshRoute, *, start: bool) -> Dialer:
    """A dialer for another machine's hub, by way of `craze bridge --hub` there.

    Raises `Failure` in a limited session, since the other machine would not keep its limits.
    """
    require_no_limit("reach another machine")
    return lambda: _open_remote_script(route, bridge_script(route.craze, start=start))


async def remote_home(route: SshRoute) -> str:
    """The user's home directory on the other machine. Raises `Unreachable`."""
    output = b""
    with trio.move_on_after(GREETING_SECONDS):
        async with _open_remote_script(route, f'echo "{_HOME_MARK.decode()}$HOME"') as stream:
            async for data in stream:
                output = (output + data)[-8192:]
                if found := re.search(_HOME_MARK + rb"(/.*)\n", output):
                    return found[1].decode(errors="replace")
            raise ConnectionLost("it did not name its home directory")
    raise Unreachable(f"no answer in {GREETING_SECONDS} s")


async def run_craze(route: SshRoute, words: Sequence[str]) -> bytes:
    """Run a craze command on the other machine, and return its output.

    Raises `Unreachable`, also if the command fails. The words go to `sh` on its input, since the
    login shell may unquote them by other rules.
    """
    script = f"echo {_OUTPUT_MARK.decode()}; {_craze_script(route.craze, words)} </dev/null\n"
    async with _open_ssh(ssh_command(route, "exec sh")) as process, open_tasks() as tasks:
        assert process.stdin
        assert process.stdout
        assert process.stderr
        stderr_tail, output = _StderrTail(), bytearray()
        tasks.start_soon(stderr_tail.read, process.stderr)
        with suppress(trio.BrokenResourceError):
            await process.stdin.send_all(os.fsencode(script))
        await process.stdin.aclose()
        async for data in process.stdout:
            output += data
            if len(output) > _OUTPUT_BYTES:
                raise Unreachable(f"its answer is over {_OUTPUT_BYTES // MIB} MiB")
        if status := await process.wait():
            with trio.move_on_after(_EXIT_SECONDS):
                await stderr_tail.ended.wait()
            raise _with_cause(ConnectionLost(f"exit status {status}"), status, stderr_tail.last)
    return bytes(output.partition(_OUTPUT_MARK + b"\n")[2])  # A login script may print first.


def bridge_script(craze: str, *, start: bool) -> str:
    return _craze_script(craze, ["bridge", "--hub", *(() if start else ("--no-start",))])


def _craze_script(craze: str, words: Sequence[str]) -> str:
    program = '"$HOME"' + shlex.quote(craze[1:]) if craze.startswith("~/") else shlex.quote(craze)
    return f'export PATH="$PATH:{_USUAL_BIN_DIRS}"; exec {program} {shlex.join(words)}'


def ssh_command(route: SshRoute, script: str) -> list[str]:
    """The argv that runs `script`. The user's options go first: `ssh` keeps the first value."""
    if not is_destination(route.ssh):
        raise Unreachable(f"its `ssh` must be {DESTINATION_FORMS}")
    ours = [f"-o{option}" for option in (*_OPTIONS, *_sharing_options(route))]
    # The login shell may be fish or csh, which can all start `sh`.
    return ["ssh", *route.args, "-T", *ours, "--", route.ssh, shlex.join(["sh", "-c", script])]


def _sharing_options(route: SshRoute) -> tuple[str, ...]:
    digest = hashlib.sha256(os.fsencode(repr((route.ssh, route.args)))).hexdigest()[:12]
    with suppress(Failure):
        if _CONTROL_PATH.fullmatch(path := str(socket_path(f"ssh-{digest}"))):
            return "ControlMaster=auto", f"ControlPath={path}", "ControlPersist=60"
    return ()


@asynccontextmanager
async def _open_remote_script(route: SshRoute, script: str) -> AsyncIterator[trio.abc.Stream]:
    """Run `script` there, as a stream. A `ConnectionLost` gets the cause that `ssh` reported."""
    async with _open_ssh(ssh_command(route, script)) as process, open_tasks() as tasks:
        assert process.stdin
        assert process.stdout
        assert process.stderr
        stderr_tail = _StderrTail()
        tasks.start_soon(stderr_tail.read, process.stderr)
        try:
            yield trio.StapledStream(process.stdin, process.stdout)
        except ConnectionLost as lost:
            with trio.move_on_after(_EXIT_SECONDS):
                await process.wait()
                await stderr_tail.ended.wait()
            raise _with_cause(lost, process.returncode, stderr_tail.last) from None


@asynccontextmanager
async def _open_ssh(argv: list[str]) -> AsyncIterator[trio.Process]:
    """Run `ssh` for the block. Its group is not ended: a proxy there may be shared with others."""
    pipe = subprocess.PIPE
    try:
        process = await trio.lowlevel.open_process(
            argv, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
    except OSError as error:
        raise Unreachable(f"cannot run ssh: {os_error_text(error)}") from None
    try:
        yield process
    finally:
        process.kill()
        with trio.move_on_after(_EXIT_SECONDS, shield=True):
            for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
                await stream.aclose()
            await process.wait()


class _StderrTail:
    """The end of what `ssh` and the remote command wrote on stderr."""

    def __init__(self) -> None:
        self._tail = b""
        self.ended = trio.Event()

    @property
    def last(self) -> str:
        return row_text(self._tail.decode(errors="replace").strip().rpartition("\n")[2], 400)

    async def read(self, stderr: trio.abc.ReceiveStream) -> None:
        async for data in stderr:
            self._tail = (self._tail + data)[-4096:]
        self.ended.set()


def _with_cause(lost: ConnectionLost, status: int | None, last_line: str) -> Unreachable:
    if status == _NO_HUB:
        return NoHubRunning()
    if status == _NOT_FOUND:
        return Unreachable("craze was not found there; install it, or set `craze` under [machines]")
    return ConnectionLost(last_line) if status and last_line else lost

"""The link to another machine: running a script there, through `ssh` or the user's own command.

Everything that craze does there is a script for `sh`, with its input and output as streams. So any
prefix that runs a command elsewhere is a link, such as `docker exec -i NAME`.
"""

import hashlib
import os
import re
import shlex
import subprocess
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar

import trio

from actors import open_tasks
from craze.client.connection import ConnectionLost
from craze.client.hub import GREETING_SECONDS
from craze.client.hub_finder import NoHubRunning
from craze.client.transport import Dialer, Unreachable
from craze.errors import Failure
from craze.store.callers import require_no_limit
from craze.store.config_tables import MachineConfig as Route
from craze.store.paths import socket_path
from craze.system.environment import BRIDGE_ENDS_VARIABLE
from craze.system.files import os_errors_as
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
_OUTPUT_MARK, _OUTPUT_BYTES = "craze-output", 32 * MIB
_END_MARK = "craze-has-ended"
_NO_HUB, _NOT_FOUND, _SSH_FAILED = 3, 127, 255
_NO_CRAZE = "craze was not found there; install it, or set `craze` under [machines]"
_SET_PATH = f'export PATH="$PATH:{_USUAL_BIN_DIRS}"'
# The script comes as one line of input, since the login shell may unquote words by other rules.
_RUN_FIRST_LINE = 'IFS= read -r line; eval "$line"'
_DEFINE_NEWLINE = "nl=$(printf '\\nx'); nl=${nl%x}"
# Without a terminal, nothing tells a command that its link has closed. The end of input does.
_END_WITH_INPUT = "exec 3<&0 </dev/null; (read -r x <&3; kill -INT $$) >/dev/null 2>&1 & exec 3<&-"
_LINE_BYTES = 64 * 1024
_EXIT_SECONDS = 2
_environment = ContextVar[Mapping[str, str] | None]("link_environment", default=None)


@contextmanager
def link_environment(env: Mapping[str, str]) -> Iterator[None]:
    """In the block, links run with `env`. The hub's own lacks what an engine's exec needs."""
    token = _environment.set(env)
    try:
        yield
    finally:
        _environment.reset(token)


def link_variables() -> dict[str, str]:
    """What a git that opens a link must add to its environment."""
    return {k: v for k, v in (_environment.get() or {}).items() if not k.startswith("GIT_")}


def is_destination(text: str) -> bool:
    return _DESTINATION.fullmatch(text) is not None


def bridge_dialer(route: Route, *, start: bool) -> Dialer:
    """A dialer for another machine's hub, by way of `craze bridge --hub` there.

    Raises `Failure` in a limited session, since the other machine would not keep its limits.
    """
    require_no_limit("reach another machine")
    ending = f"export {BRIDGE_ENDS_VARIABLE}=1; " if route.command else ""
    return lambda: _open_remote_script(route, ending + bridge_script(route.craze, start=start))


async def remote_home(route: Route) -> str:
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


async def run_craze(route: Route, words: Sequence[str], stdin: bytes | None = None) -> bytes:
    """Run a craze command on the other machine, and return its output.

    Raises `Unreachable`, also if the command fails.
    """
    output, said = bytearray(), deque[str](maxlen=1)

    async def collect(data: bytes) -> None:
        output.extend(data)
        if len(output) > _OUTPUT_BYTES:
            raise Unreachable(f"its answer is over {_OUTPUT_BYTES // MIB} MiB")

    if status := await relay_craze(route, words, collect, said.append, stdin):
        raise ConnectionLost(row_text("".join(said), 400) or f"exit status {status}")
    return bytes(output)


async def relay_craze(
    route: Route,
    words: Sequence[str],
    on_output: Callable[[bytes], Awaitable[object]],
    on_error_line: Callable[[str], object],
    stdin: bytes | None = None,
) -> int:
    """Run a craze command there, pass on what it prints, and return its exit status.

    Raises `Unreachable` if the link fails. Without `stdin`, a cancel interrupts the command.
    """
    require_no_limit("reach another machine")
    steps = [
        _DEFINE_NEWLINE,
        _SET_PATH,
        f"command -v {_program(route.craze)} >/dev/null || exit 127",
    ]
    steps += [f"echo {_OUTPUT_MARK}", f"echo {_OUTPUT_MARK} >&2"]  # A login script may print first.
    quoted = shlex.join(words).replace("\n", "'\"$nl\"'")
    command = f"{_program(route.craze)} {quoted}"
    if stdin is not None:
        steps += [f"exec {command}"]
    elif route.command:  # Such a link may stay open until its input ends, as Nomad's exec does.
        inner = shlex.quote(f'{_END_WITH_INPUT}; exec "$@"')
        steps += [f"sh -c {inner} sh {command}", "s=$?", f"echo {_END_MARK} >&2", "exit $s"]
    else:
        steps += [_END_WITH_INPUT, f"exec {command}"]
    script = "; ".join(steps) + "\n"
    async with _open_link(route, _RUN_FIRST_LINE) as process, open_tasks() as tasks:
        assert process.stdin
        assert process.stdout
        assert process.stderr
        errors = _ErrorLines(on_error_line)
        tasks.start_soon(errors.read, process.stderr)
        tasks.start_soon(_send_input, process.stdin, os.fsencode(script), stdin)
        tasks.start_soon(_close_when, errors.command_ended, process.stdin)
        has_started = await _pass_output(process.stdout, on_output)
        if not route.ssh:  # The command may never have begun, and so left no mark.
            with trio.move_on_after(_EXIT_SECONDS):
                await process.wait()
            await process.stdin.aclose()
        status = await process.wait()
        with trio.move_on_after(_EXIT_SECONDS):
            await errors.ended.wait()
    if status == _NOT_FOUND and not has_started:
        raise Unreachable(_NO_CRAZE)
    if not has_started:
        raise ConnectionLost(errors.of_link or f"its link ended with exit status {status}")
    if status < 0 or status == _SSH_FAILED:
        raise ConnectionLost("the link broke")
    return status


async def _close_when(event: trio.Event, stream: trio.abc.SendStream) -> None:
    await event.wait()
    await stream.aclose()


async def _send_input(stream: trio.abc.SendStream, script: bytes, data: bytes | None) -> None:
    with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
        await stream.send_all(script + (data or b""))
        if data is not None:
            await stream.aclose()


async def _pass_output(
    stream: trio.abc.ReceiveStream, on_output: Callable[[bytes], Awaitable[object]]
) -> bool:
    """Pass on what follows the mark, and return whether there was one."""
    before, mark = b"", b""
    async for data in stream:
        rest = bytes(data)
        if not mark:
            before, mark, rest = (before[-64:] + rest).partition(f"{_OUTPUT_MARK}\n".encode())
        if rest:
            await on_output(rest)
    return bool(mark)


class _ErrorLines:
    """Tells the link's own stderr, which comes before the mark, from the command's."""

    def __init__(self, on_line: Callable[[str], object]) -> None:
        self._on_line, self._has_started = on_line, False
        self.of_link, self.ended = "", trio.Event()
        self.command_ended = trio.Event()

    async def read(self, stderr: trio.abc.ReceiveStream) -> None:
        unfinished = b""
        async for data in stderr:
            *lines, unfinished = (unfinished[-_LINE_BYTES:] + data).split(b"\n")
            for line in lines:
                self._take(line.decode(errors="replace"))
        self._take(unfinished.decode(errors="replace"))
        self.ended.set()

    def _take(self, line: str) -> None:
        if line.endswith(_END_MARK):
            line = line.removesuffix(_END_MARK)
            self.command_ended.set()
        if not line.strip():
            return
        if self._has_started:
            self._on_line(line)
        else:
            self._has_started, self.of_link = line.endswith(_OUTPUT_MARK), row_text(line, 400)


def terminal_command(route: Route, words: Sequence[str]) -> list[str]:
    """The argv that runs a craze command there on this terminal, as far as the link gives one."""
    require_no_limit("reach another machine")
    return link_command(route, _craze_script(route.craze, words), with_terminal=os.isatty(0))


def git_url(route: Route, path: str) -> str:
    """The address of a repository there, for a git that allows the protocol `ext`."""
    require_no_limit("reach another machine")
    argv = link_command(route, f"{_SET_PATH}; exec git SERVICE {shlex.quote(path)}")
    *prefix, script = (word.replace("%", "%%").replace(" ", "% ") for word in argv)
    return "ext::" + " ".join([*prefix, script.replace("SERVICE", "%s", 1)])


def bridge_script(craze: str, *, start: bool) -> str:
    return _craze_script(craze, ["bridge", "--hub", *(() if start else ("--no-start",))])


def _craze_script(craze: str, words: Sequence[str]) -> str:
    return f"{_SET_PATH}; exec {_program(craze)} {shlex.join(words)}"


def _program(craze: str) -> str:
    return '"$HOME"' + shlex.quote(craze[1:]) if craze.startswith("~/") else shlex.quote(craze)


def link_command(route: Route, script: str, *, with_terminal: bool = False) -> list[str]:
    """The argv that runs `script`. The user's options go first: `ssh` keeps the first value."""
    if route.command:
        return [*route.command, "sh", "-c", script]
    if not is_destination(route.ssh):
        raise Unreachable(f"its `ssh` must be {DESTINATION_FORMS}")
    ours = ["-t" if with_terminal else "-T"]
    ours += [f"-o{option}" for option in (*_OPTIONS, *_sharing_options(route))]
    # The login shell may be fish or csh, which can all start `sh`.
    return ["ssh", *route.args, *ours, "--", route.ssh, shlex.join(["sh", "-c", script])]


def _sharing_options(route: Route) -> tuple[str, ...]:
    digest = hashlib.sha256(os.fsencode(repr((route.ssh, route.args)))).hexdigest()[:12]
    with suppress(Failure):
        if _CONTROL_PATH.fullmatch(path := str(socket_path(f"ssh-{digest}"))):
            return "ControlMaster=auto", f"ControlPath={path}", "ControlPersist=60"
    return ()


@asynccontextmanager
async def _open_remote_script(route: Route, script: str) -> AsyncIterator[trio.abc.Stream]:
    """Run `script` there, as a stream. A `ConnectionLost` gets the cause that the link reported."""
    async with _open_link(route, script) as process, open_tasks() as tasks:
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
async def _open_link(route: Route, script: str) -> AsyncIterator[trio.Process]:
    """Run a link for the block. Its group is not ended: a proxy in it may be shared."""
    argv, pipe = link_command(route, script), subprocess.PIPE
    with os_errors_as(f"cannot run {row_text(argv[0])}", Unreachable):
        process = await trio.lowlevel.open_process(
            argv,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            start_new_session=True,
            env=_environment.get(),
        )
    try:
        yield process
    finally:
        if route.command and process.stdin:  # A killed exec leaves its command running there.
            with trio.move_on_after(_EXIT_SECONDS, shield=True):
                await process.stdin.aclose()
                await process.wait()
        process.kill()
        with trio.move_on_after(_EXIT_SECONDS, shield=True):
            for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
                await stream.aclose()
            await process.wait()


class _StderrTail:
    """The end of what the link and the remote command wrote on stderr."""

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
        return Unreachable(_NO_CRAZE)
    return ConnectionLost(last_line) if status and last_line else lost

"""An agent's process: starting it, reading it until it exits, and keeping the end of its stderr."""

import os
import subprocess
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import trio

from actors import open_tasks
from craze.agents.interface import AgentFailed, AgentLaunch
from craze.agents.provider import Provider
from craze.agents.providers import find_binary, not_found
from craze.agents.report_batch import ReportBatch
from craze.system.child import describe_exit, open_group
from craze.system.environment import agent_environment
from craze.system.files import os_error_text
from craze.system.terminal_text import strip_controls
from protocol.lines import LineSplitter, LineTooLong
from protocol.text import KIB, MIB, truncate_start

LINE_LIMIT = 64 * MIB
_READ_BYTES = 64 * KIB
_LARGEST_PIPE = MIB
_LAST_WORDS_BYTES = 512
_LAST_WORDS_SECONDS = 0.5
_EXIT_AFTER_EOF_SECONDS = 2.0


def locate(provider: Provider, launch: AgentLaunch) -> str:
    """The path of the provider's program. Raises `AgentFailed` if there is none."""
    if binary := find_binary(provider, launch.agent_bin):
        return binary
    raise AgentFailed(not_found(provider, launch.agent_bin))


class AgentProcess:
    def __init__(self, process: trio.Process, reports: ReportBatch) -> None:
        assert isinstance(process.stdin, trio.lowlevel.FdStream)
        assert isinstance(process.stdout, trio.lowlevel.FdStream)
        self.stdin, self._stdout = process.stdin, process.stdout
        self._process, self._reports = process, reports
        self.last_lines: deque[str] = deque(maxlen=8)
        """The last lines of its stderr, which explain a failure."""
        self.on_stderr: Callable[[str], None] = lambda _: None
        self._stderr_ended = trio.Event()
        self._splitter = LineSplitter(LINE_LIMIT)
        self._has_exited = self._ended = False

    async def read(self) -> bytes:
        """Return the next output, or no bytes at the end.

        The process's exit counts as the end, since a child that it left may hold the pipe for ever.
        """
        if not (self._ended or self._has_exited):
            with suppress(trio.ClosedResourceError):
                # `receive_some` would first yield and try a read, while the last chunk waits.
                await trio.lowlevel.wait_readable(self._stdout.fileno())
                return os.read(self._stdout.fileno(), _READ_BYTES)
        ended, self._ended = self._ended, True
        try:
            return b"" if ended else os.read(self._stdout.fileno(), _LARGEST_PIPE)
        except BlockingIOError:
            return b""

    async def read_lines(self) -> tuple[list[bytes], bool]:
        """The lines that the next read completes, and whether there may be more."""
        data = await self.read()
        found = self._splitter.feed(data)
        lines = [line for line in found if isinstance(line, bytes)]
        if len(lines) < len(found):
            raise AgentFailed(f"the agent sent a line of more than {LINE_LIMIT // MIB} MiB")
        return lines, bool(data)

    async def exit_status(self, seconds: float = _EXIT_AFTER_EOF_SECONDS) -> int | None:
        """Wait for the exit, after the output has ended. None if the process runs on."""
        with trio.move_on_after(seconds):
            await self._process.wait()
        with trio.move_on_after(_LAST_WORDS_SECONDS):
            await self._stderr_ended.wait()
        return self._process.returncode

    def failure(self, prefix: str, status: int | None) -> AgentFailed:
        if status is None:
            return AgentFailed(f"{prefix}: agent closed its output", "closed")
        if status == 0:
            return AgentFailed(f"{prefix}: agent exited", "agent_exited")
        words = truncate_start(" / ".join(self.last_lines), _LAST_WORDS_BYTES)
        message = f"{prefix}: agent exited: {describe_exit(status)}"
        if words:
            message += f": {words}"
        return AgentFailed(message, "agent_exit_status", status)

    async def watch_exit(self) -> None:
        """Interrupt `read` when the process exits."""
        await self._process.wait()
        self._has_exited = True
        trio.lowlevel.notify_closing(self._stdout.fileno())

    async def drain_stderr(self) -> None:
        assert self._process.stderr
        splitter = LineSplitter(64 * KIB)
        while True:
            data = bytes(await self._process.stderr.receive_some(_READ_BYTES))
            for line in splitter.feed(data):
                self._on_stderr_line(
                    b"(a very long line)" if isinstance(line, LineTooLong) else line
                )
            await self._reports.flush()
            if not data:  # The empty read has made the splitter give up its last, unended line.
                break
        self._stderr_ended.set()

    def _on_stderr_line(self, line: bytes) -> None:
        if text := strip_controls(line.decode("utf-8", "replace")).strip():
            self.last_lines.append(text)
            self._reports.log("agent_stderr", text)
            self.on_stderr(text)


@asynccontextmanager
async def open_agent_process(
    argv: Sequence[str], env: Mapping[str, str], launch: AgentLaunch, reports: ReportBatch
) -> AsyncIterator[AgentProcess]:
    """Run `argv` in the workspace, or raise `AgentFailed`.

    Its process group ends with the block.
    """
    group = open_group(
        launch.sandbox.confine(argv, keep=env) if launch.sandbox else argv,
        cwd=launch.workspace,
        env=agent_environment(
            {
                **env,
                **launch.variables,
                "CRAZE_SESSION_ID": launch.craze_session_id,
                "CRAZE_SESSION_PROVIDER": launch.spec.provider,
                "PWD": str(launch.workspace),  # Some agents trust it over their real directory.
            },
            environ=launch.environ or os.environ,
        ),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        watcher=launch.groups,
    )
    async with AsyncExitStack() as stack:
        try:
            program = AgentProcess(await stack.enter_async_context(group), reports)
        except OSError as error:
            raise AgentFailed(f"cannot run {argv[0]}: {_why(error, launch)}") from None
        async with open_tasks() as tasks:
            tasks.start_soon(program.watch_exit)
            tasks.start_soon(program.drain_stderr)
            yield program


def _why(error: OSError, launch: AgentLaunch) -> str:
    if not launch.workspace.is_dir():
        return f"the workspace {launch.workspace} is gone"
    if isinstance(error, FileNotFoundError):
        return "the interpreter on its first line is missing"
    return os_error_text(error)

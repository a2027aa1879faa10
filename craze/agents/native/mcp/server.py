"""An MCP server: one run of its process, and the supervisor that starts it again after a death."""

import subprocess
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import field
from typing import TypeVar

import trio

import craze
from actors import Reply, Started, Supervisor, open_tasks
from craze.agents.native.tools.environment import ToolEnvironment
from craze.errors import Failure
from craze.store.config_tables import McpCommand
from craze.system.child import describe_exit, open_group
from craze.system.files import os_error_text
from craze.system.redaction import RedactedStream
from craze.system.rpc_peer import Incoming, RpcPeer
from craze.system.terminal_text import row_text
from protocol import jsonrpc
from protocol.codec import DecodeError, from_json
from protocol.frozen import frozen
from protocol.lines import LineSplitter, LineTooLong
from protocol.text import KIB, MIB

T = TypeVar("T")
LINE_BYTES = 32 * MIB
_LAST_WORDS_SECONDS = 0.5


class McpConnection:
    def __init__(self, process: trio.Process, env: ToolEnvironment) -> None:
        self.ended = trio.Event()
        self._process, self._env = process, env
        self._peer = RpcPeer(self._on_message, on_noise=lambda _: None)  # Servers print banners.
        self._stderr = ""
        self._ending = ""

    async def request(self, kind: type[T], method: str, params: object) -> T:
        """Return a request's result as `kind`, or raise `Failure`.

        A cancel is passed to the server.
        """
        if self._ending:
            raise Failure(self._ending)
        reply = Reply[jsonrpc.Response | jsonrpc.ErrorResponse]()
        request_id = self._peer.request(method, params, reply.send)
        try:
            response = await reply.wait()
        finally:
            if self._peer.forget(request_id):
                self.notify("notifications/cancelled", {"requestId": request_id})
        if isinstance(response, jsonrpc.ErrorResponse):
            raise Failure(response.error.message)
        try:
            return from_json(kind, response.result)
        except DecodeError as error:
            raise Failure(f"its reply to {method} is malformed: {error}") from None

    def notify(self, method: str, params: object) -> None:
        self._peer.notify(method, params)

    async def serve(self) -> None:
        """Carry messages until the process exits, and then fail the requests that are waiting."""
        assert self._process.stdin
        with trio.CancelScope() as pipes:
            async with trio.open_nursery() as tasks:
                tasks.start_soon(self._read)
                tasks.start_soon(self._read_stderr)
                async with open_tasks() as writing:
                    writing.start_soon(self._peer.write_to, self._process.stdin)
                    await self._process.wait()
                pipes.relative_deadline = _LAST_WORDS_SECONDS  # A grandchild may hold them open.
        last_words = row_text(self._stderr.strip().rpartition("\n")[2])
        ended = f"it ended with {describe_exit(await self._process.wait())}"
        self._ending = f"{ended}: {last_words}" if last_words else ended
        self._peer.fail_awaited(self._ending)
        self.ended.set()

    async def _read(self) -> None:
        assert self._process.stdout
        lines = LineSplitter(LINE_BYTES)
        async for data in self._process.stdout:
            for line in lines.feed(data):
                if isinstance(line, LineTooLong):
                    self._peer.fail_awaited("it sent a message of more than 32 MiB")
                else:
                    self._peer.receive_line(line)
            if self._peer.is_stalled:
                self._peer.fail_awaited("it has stopped reading its input")
                self._process.kill()
                return

    async def _read_stderr(self) -> None:
        assert self._process.stderr
        redacted = RedactedStream(self._env.redactor)
        async for data in self._process.stderr:
            self._stderr = (self._stderr + redacted.feed(data.decode(errors="replace")))[-KIB:]

    def _on_message(self, message: Incoming) -> None:
        """Answer a server's ping. craze offers it no other method, and ignores notifications."""
        match message:
            case jsonrpc.Request(request_id, "ping"):
                self._peer.respond(request_id, {})
            case jsonrpc.Request(request_id):
                self._peer.refuse(request_id, jsonrpc.METHOD_NOT_FOUND, "method not found")


@asynccontextmanager
async def open_connection(server: McpCommand, env: ToolEnvironment) -> AsyncIterator[McpConnection]:
    """Start a server's process for the length of the block. Raises `Failure` if it cannot run."""
    try:
        async with open_group(
            env.confine([server.command, *server.args], keep=server.env),
            cwd=env.workspace,
            env=env.variables() | dict(server.env),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            watcher=env.groups,
        ) as process:
            yield McpConnection(process, env)
    except OSError as error:
        raise Failure(f"cannot run {server.command}: {os_error_text(error)}") from None


PROTOCOL_VERSION = "2025-06-18"


@frozen
class Initialized:
    capabilities: Mapping[str, object] = field(default_factory=dict)


@frozen
class ListedTool:
    name: str
    description: str = ""
    input_schema: Mapping[str, object] = field(default_factory=dict)


@frozen
class ToolPage:
    tools: tuple[ListedTool, ...] = ()
    next_cursor: str = ""


@frozen
class McpResource:
    uri: str = ""
    text: str = ""


@frozen
class McpContent:
    type: str = ""
    text: str = ""
    data: str = ""
    uri: str = ""
    resource: McpResource = McpResource()


@frozen
class McpCallResult:
    content: tuple[McpContent, ...] = ()
    structured_content: object = None
    is_error: bool = False


START_SECONDS = 60
CALL_SECONDS = 600
MOST_TOOLS = 115
"""The limit for all servers together. With craze's own 13, it makes the 128 that OpenAI allows."""


@frozen
class _Run:
    connection: McpConnection
    tools: tuple[ListedTool, ...]


class SupervisedServer:
    """Starts its server on first use, and again at the next call if it has died."""

    def __init__(
        self, name: str, command: McpCommand, env: ToolEnvironment, supervisor: Supervisor
    ) -> None:
        self.name = name
        self._command, self._env, self._supervisor = command, env, supervisor
        self._run: _Run | None = None
        self._starting = trio.Lock()

    async def tools(self) -> tuple[ListedTool, ...]:
        """The tools that the server lists. Raises `Failure`, as `call` does."""
        return (await self._running()).tools

    async def call(self, tool: str, arguments: Mapping[str, object]) -> McpCallResult:
        connection = (await self._running()).connection
        with trio.move_on_after(CALL_SECONDS):
            return await connection.request(
                McpCallResult, "tools/call", {"name": tool, "arguments": arguments}
            )
        raise Failure(f"it did not answer in {CALL_SECONDS} s")

    async def _running(self) -> _Run:
        async with self._starting:
            if self._run is None or self._run.connection.ended.is_set():
                child = await self._supervisor.start(
                    f"mcp {self.name}", self._live, on_crash="isolate"
                )
                self._run = child.value
            return self._run

    async def _live(self, started: Started[_Run]) -> None:
        async with open_connection(self._command, self._env) as connection, open_tasks() as tasks:
            tasks.start_soon(connection.serve)
            started(_Run(connection, await _handshake(connection)))
            await connection.ended.wait()


async def _handshake(connection: McpConnection) -> tuple[ListedTool, ...]:
    client = {"name": "craze", "version": craze.__version__}
    hello = {"protocolVersion": PROTOCOL_VERSION, "capabilities": {}, "clientInfo": client}
    with trio.move_on_after(START_SECONDS):
        offered = await connection.request(Initialized, "initialize", hello)
        connection.notify("notifications/initialized", {})
        return await _list_tools(connection) if "tools" in offered.capabilities else ()
    raise Failure(f"it did not start in {START_SECONDS} s")


async def _list_tools(connection: McpConnection) -> tuple[ListedTool, ...]:
    page = await connection.request(ToolPage, "tools/list", {})
    tools = page.tools
    while page.next_cursor and len(tools) <= MOST_TOOLS:
        page = await connection.request(ToolPage, "tools/list", {"cursor": page.next_cursor})
        tools += page.tools
    return tools

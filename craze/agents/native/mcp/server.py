"""A supervised MCP server, and the parts of its replies that craze reads."""

from collections.abc import Mapping
from dataclasses import field

import trio

import craze
from actors import Started, Supervisor, open_tasks
from craze.agents.native.mcp.connection import McpConnection, open_connection
from craze.agents.native.tools.environment import ToolEnvironment
from craze.errors import Failure
from craze.store.config_tables import McpCommand
from protocol.frozen import frozen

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

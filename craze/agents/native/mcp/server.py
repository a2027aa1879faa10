"""An MCP server: one connection to it, and the supervisor that makes another after it is lost."""

import logging
from collections.abc import Mapping
from functools import partial

import httpx2
import trio
from mcp import Client, MCPError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.types import CallToolResult, Implementation, Tool
from pydantic import ValidationError

import craze
from actors import Started, Supervisor
from craze.agents.native.mcp.transports import open_transport
from craze.agents.native.tools.environment import ToolEnvironment
from craze.errors import Failure
from craze.store.config_tables import McpServer, McpUrl
from craze.system.http import HttpFailed, describe_failure

START_SECONDS = 60
CALL_SECONDS = 600
_MOST_PAGES = 200

for _name in ("mcp", "client", "httpx2"):  # These log URLs and messages, which can hold keys.
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class _Connection:
    client: Client

    def __init__(self) -> None:
        self.tools: list[Tool] = []
        self.lost = trio.Event()
        self._fault = ""

    def fail(self, why: str) -> None:
        """Give the connection up. The first reason is kept, since the later ones follow from it."""
        self._fault = self._fault or why
        self.lost.set()

    def failure(self, error: Exception) -> Failure:
        return Failure(self._fault or _described(error))

    async def live(self, server: McpServer, env: ToolEnvironment, started: Started[None]) -> None:
        # Some local servers exit if their first message is not `initialize`, so none is probed.
        mode = "auto" if isinstance(server, McpUrl) else "legacy"
        transport = open_transport(server, env, self.fail)
        about = Implementation(name="craze", version=craze.__version__)
        has_started = False
        try:
            with trio.move_on_after(START_SECONDS) as starting:
                async with Client(
                    transport, client_info=about, mode=mode, validate_tool_results=False, cache=None
                ) as self.client:
                    await self._list_tools()
                    starting.deadline, has_started = float("inf"), True
                    started(None)
                    await self.lost.wait()
        except* Exception as errors:  # The SDK groups its errors, even with a cancellation.
            self.fail(_described(errors))
        if not has_started:
            await trio.lowlevel.checkpoint_if_cancelled()  # Nobody waits for the failure then.
            raise Failure(self._fault or f"it did not start in {START_SECONDS} s")

    async def _list_tools(self) -> None:
        cursor = None
        for _ in range(_MOST_PAGES if self.client.server_capabilities.tools is not None else 0):
            page = await self.client.list_tools(cursor=cursor)
            self.tools += page.tools
            if not (cursor := page.next_cursor):
                return


class SupervisedServer:
    """Connects on first use, and again at the next call if the connection was lost."""

    def __init__(
        self, name: str, server: McpServer, env: ToolEnvironment, supervisor: Supervisor
    ) -> None:
        self.name = name
        self._server, self._env, self._supervisor = server, env, supervisor
        self._connection: _Connection | None = None
        self._starting = trio.Lock()

    async def tools(self) -> list[Tool]:
        """The tools that the server lists. Raises `Failure`, as `call` does."""
        return (await self._connected()).tools

    async def call(
        self, tool: str, arguments: Mapping[str, object], *, may_repeat: bool = True
    ) -> CallToolResult:
        connection = await self._connected()
        try:
            with trio.move_on_after(CALL_SECONDS):
                return await connection.client.call_tool(tool, dict(arguments))
        except Exception as error:
            if isinstance(error, ConnectionClosedError | SessionNotFoundError):
                connection.lost.set()
            if isinstance(error, SessionNotFoundError) and may_repeat:
                # The server has restarted and ran nothing, so the call is safe to send again.
                return await self.call(tool, arguments, may_repeat=False)
            raise connection.failure(error) from None
        raise Failure(f"it did not answer in {CALL_SECONDS} s")

    async def _connected(self) -> _Connection:
        async with self._starting:
            if self._connection is None or self._connection.lost.is_set():
                connection = _Connection()
                live = partial(connection.live, self._server, self._env)
                await self._supervisor.start(f"mcp {self.name}", live, on_crash="isolate")
                self._connection = connection
            return self._connection


def _described(error: BaseException) -> str:
    """Why the SDK failed. A library's own words could quote the URL or a header."""
    match error:
        case BaseExceptionGroup():
            return _described(error.exceptions[0])
        case ConnectionClosedError() | httpx2.TransportError():
            return str(describe_failure(error))
        case httpx2.HTTPStatusError():
            return f"it answered with HTTP {error.response.status_code}"
        case ValidationError():
            first = error.errors()[0]
            return f"its reply is malformed: {'.'.join(map(str, first['loc']))}: {first['msg']}"
        case MCPError() | Failure() | HttpFailed():
            return str(error)
    return f"it cannot be used ({type(error).__name__})"

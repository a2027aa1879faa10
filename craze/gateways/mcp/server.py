"""The MCP server: which tools it has, and what it tells a client about them."""

import inspect
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, InputRequiredResult, ToolAnnotations

from craze import __version__
from craze.gateways.mcp import tools

_INSTRUCTIONS = (
    "craze runs other coding agents in sessions that outlive this conversation. Hand one a task "
    "with start, call wait until its status is no longer running, and read its changes with diff. "
    "Follow up with send. If start or send fails, look at list before you repeat it: the task may "
    "be running."
)
# A client decides by these hints whether to ask its user before a call.
_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_RUNS_AN_AGENT = ToolAnnotations(read_only_hint=False, destructive_hint=True, open_world_hint=True)
_ENDS_WORK = ToolAnnotations(read_only_hint=False, destructive_hint=True, open_world_hint=False)


class _StrictServer(MCPServer[None]):
    """The SDK drops an argument that a tool lacks, though the caller may mean it as a limit."""

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[None, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        for tool in await self.list_tools():
            known = tool.input_schema["properties"]
            if tool.name == name and (unknown := arguments.keys() - known):
                takes = ", ".join(known) or "none"
                raise ToolError(f"{name} has no argument {min(unknown)[:64]}; it takes {takes}")
        # Some models write null for each argument that they mean to leave out.
        given = {key: value for key, value in arguments.items() if value is not None}
        return await super().call_tool(name, given, context)


def build_server() -> MCPServer[None]:
    server = _StrictServer(
        "craze", instructions=_INSTRUCTIONS, version=__version__, log_level="WARNING"
    )
    for name, tool, hints in (
        ("providers", tools.providers, _READS),
        ("start", tools.start, _RUNS_AN_AGENT),
        ("send", tools.send, _RUNS_AN_AGENT),
        ("wait", tools.wait, _READS),
        ("result", tools.result, _READS),
        ("list", tools.list_sessions, _READS),
        ("diff", tools.diff, _READS),
        ("cancel", tools.cancel, _ENDS_WORK),
    ):
        server.add_tool(tool, name, description=inspect.getdoc(tool), annotations=hints)
    return server

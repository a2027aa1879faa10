"""The tools of MCP servers, wrapped as tools of the native agent."""

import base64
import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

import trio

from actors import Supervisor, fan_out
from craze.agents.native.event_sink import EventSink
from craze.agents.native.images import as_image
from craze.agents.native.tools.call import AllowRule, RunningCall
from craze.agents.native.tools.environment import ToolEnvironment
from craze.agents.native.tools.outcome import ToolError, ToolOutcome
from craze.agents.native.tools.tool import NativeTool
from craze.errors import Failure
from craze.llm.api.messages import Image, ToolSpec
from craze.store.config_tables import McpServer
from protocol.codec import encode, leftovers
from protocol.frozen import frozen
from protocol.text import KIB, truncate_bytes

if TYPE_CHECKING:
    from mcp.types import ContentBlock, Tool

    from craze.agents.native.mcp.server import SupervisedServer

MOST_TOOLS = 113
"""The limit for all servers together. With craze's own 15, it makes the 128 that OpenAI allows."""
_NAME_CHARS = 64
_STARTING_AT_ONCE = 16
_CHOICES = ("anyOf", "oneOf", "allOf")


@frozen
class AnyArgs:
    members: Mapping[str, object] = leftovers()


class McpTool(NativeTool[AnyArgs]):
    """Needs the same permission as a command: a server's claim to be harmless is only a hint."""

    arguments, kind = AnyArgs, "other"
    parallel = False

    def __init__(self, server: "SupervisedServer", listed: "Tool") -> None:
        self.name = tool_name(server.name, listed.name)
        self._server, self._listed = server, listed

    def title(self, args: AnyArgs) -> str:
        return f"{self._server.name}: {self._listed.name}"

    def spec(self) -> ToolSpec:
        schema = plain_schema(self._listed.input_schema)
        return ToolSpec(self.name, truncate_bytes(self._listed.description or "", 4 * KIB), schema)

    async def run(self, args: AnyArgs, call: RunningCall) -> ToolOutcome:
        command = f"{self.name} {encode(args.members).decode()}"
        await call.permit("execute", command=command, rule=AllowRule("this tool", self.name))
        try:
            result = await self._server.call(self._listed.name, args.members)
        except Failure as failure:
            why = call.env.known_keys.text(str(failure))
            raise ToolError(f"MCP server {self._server.name}: {why}") from None
        parts = await trio.to_thread.run_sync(lambda: [*map(content_part, result.content)])
        text = "\n".join(part for part in parts if isinstance(part, str))
        if not text and result.structured_content is not None:
            text = encode(result.structured_content).decode()
        images = tuple(part for part in parts if isinstance(part, Image))
        return ToolOutcome(text or "(no text)", result.is_error, images)


async def start_servers(
    servers: Mapping[str, McpServer],
    env: ToolEnvironment,
    supervisor: Supervisor,
    events: EventSink,
) -> list[McpTool]:
    """Start the servers and return their tools. One that fails is left out, with a notice."""
    if not servers:
        return []
    await trio.to_thread.run_sync(import_module, "craze.agents.native.mcp.server")
    from craze.agents.native.mcp.server import SupervisedServer

    async def tools_of(name: str) -> list[McpTool]:
        try:
            server = SupervisedServer(name, servers[name], env, supervisor)
            return [McpTool(server, listed) for listed in await server.tools()]
        except Failure as failure:
            why = env.known_keys.text(env.redactor.text(str(failure)))
            events.notice(f"MCP server {name} is left out: {why}")
            return []

    found = await fan_out(tools_of, sorted(servers), limit=_STARTING_AT_ONCE)
    offered = list({tool.name: tool for tools in found for tool in tools}.values())
    if len(offered) > MOST_TOOLS:
        first = offered[MOST_TOOLS].name
        events.notice(f"a session takes {MOST_TOOLS} MCP tools: those from {first} on are left out")
    return offered[:MOST_TOOLS]


def plain_schema(schema: Mapping[str, object]) -> dict[str, object]:
    """Flatten `anyOf`, `oneOf` and `allOf` at the top of a schema into plain properties.

    Model services refuse a whole request over one such schema. The server still checks each call.
    """
    choices = map(schema.get, _CHOICES)
    branches = [branch for choice in choices if isinstance(choice, list) for branch in choice]
    properties: dict[str, object] = {}
    for part in (*branches, schema):
        if isinstance(part, Mapping) and isinstance(named := part.get("properties"), dict):
            properties |= named
    kept = {k: v for k, v in schema.items() if k not in (*_CHOICES, "not") and v is not None}
    return kept | {"type": "object", "properties": properties}


def tool_name(server: str, tool: str) -> str:
    """Make a name that every model API accepts. One that had to change ends in a unique digest."""
    whole = f"mcp__{server}__{tool}"
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", whole)
    if plain == whole and len(whole) <= _NAME_CHARS:
        return whole
    return f"{plain[: _NAME_CHARS - 9]}_{hashlib.sha256(whole.encode()).hexdigest()[:8]}"


def content_part(content: "ContentBlock") -> str | Image:
    if content.type == "text":
        return content.text
    if content.type == "image":
        with suppress(ValueError, Failure):
            return as_image(base64.b64decode(content.data))
    if content.type == "resource":
        return str(getattr(content.resource, "text", content.resource.uri))
    if content.type == "resource_link":
        return str(content.uri)
    return f"[{content.type} content is not shown]"

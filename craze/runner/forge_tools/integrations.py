"""Searches the team's other services, through the MCP servers that a profile names.

They run beside the runner, so their tokens stay outside the sandbox. An agent chooses only the
query: the server, its tool and the tool's argument come from `config.toml`.
"""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from actors import open_supervisor
from craze.errors import Failure, UsageError
from craze.forge.profiles import Profile
from craze.runner.forge_tools import requests as rq
from craze.store.config import load_config
from craze.store.config_tables import IntegrationConfig
from craze.system.terminal_text import row_text
from protocol.codec import encode
from protocol.text import truncate_bytes

if TYPE_CHECKING:
    from mcp.types import CallToolResult, Tool

SEARCH_SECONDS = 40
"""Less than the proxy allows, so that the error can name the integration."""


def listed(profile: Profile) -> rq.Integrations:
    configured = load_config().integrations
    return rq.Integrations(
        tuple(
            rq.Integration(name, found.description if found else "", ready=found is not None)
            for name in profile.integrations
            for found in [configured.get(name)]
        )
    )


def not_set_up(name: str) -> str:
    return f"this machine's config.toml has no usable [integrations.{row_text(name, 80)}]"


async def search(profile: Profile, request: rq.SearchIntegration) -> rq.IntegrationResults:
    """Start the server, call its search tool, and stop it. Raises `Failure`."""
    if not request.query.strip():
        raise UsageError("the query needs some text")
    if (name := request.integration) not in profile.integrations:
        known = ", ".join(profile.integrations) or "none"
        raise Failure(f"the profile has no integration {row_text(name, 80)}; it has {known}")
    config = load_config()
    if (integration := config.integrations.get(name)) is None:
        raise Failure(not_set_up(name))
    # The SDK takes a second to import, which would stall every assignment.
    await trio.to_thread.run_sync(import_module, "craze.agents.native.mcp.server")
    from craze.agents.known_keys import keys_of_server
    from craze.agents.native.mcp.server import SupervisedServer
    from craze.agents.native.tools.environment import ToolEnvironment
    from craze.system.redaction import Redactor

    keys = keys_of_server(integration.server) | set(filter(None, [profile.token]))
    redactor = Redactor(lambda: keys)
    # A server such as `python -m NAME` would load code from a folder that an agent can write.
    env = ToolEnvironment(Path("/"), Path("/"), redactor, redactor, key_variables=tuple)
    try:
        with trio.move_on_after(SEARCH_SECONDS):
            async with open_supervisor() as tree:
                server = SupervisedServer(name, integration.server, env, tree)
                tool, argument = search_call(integration, await server.tools())
                result = await server.call(tool, {argument: request.query})
                text = redactor.text(_text_of(result))
                if result.is_error:
                    raise Failure(row_text(text, 500))
                return rq.IntegrationResults(name, truncate_bytes(text, rq.TEXT_BYTES))
        raise Failure(f"it did not answer in {SEARCH_SECONDS} s")
    except Failure as failure:
        raise Failure(f"integration {name}: {redactor.text(str(failure))}") from None


def search_call(integration: IntegrationConfig, tools: Sequence["Tool"]) -> tuple[str, str]:
    """The names of the tool to call and of the argument that takes the query."""
    wanted = integration.tool or "search"
    found = [each for each in tools if each.name == wanted]
    if not (found or integration.tool):
        # A name alone does not show that a tool only reads: think of `search_and_replace`.
        harmless = (each for each in tools if each.annotations and each.annotations.read_only_hint)
        found = [each for each in harmless if "search" in each.name.lower()]
    if len(found) != 1:
        names = row_text(", ".join(each.name for each in tools), 500) or "it has none"
        raise Failure(f"set `tool` in config.toml to its tool that searches: {names}")
    schema = found[0].input_schema
    required = schema.get("required") or []
    argument = integration.argument or (required[0] if len(required) == 1 else "query")
    if argument not in (schema.get("properties") or ()):
        raise Failure(f"set `argument` in config.toml: {found[0].name} takes no {argument}")
    return found[0].name, argument


def _text_of(result: "CallToolResult") -> str:
    from craze.agents.native.mcp.tools import content_part

    parts = map(content_part, result.content)
    text = "\n".join(each if isinstance(each, str) else "[an image is not shown]" for each in parts)
    if not text and result.structured_content is not None:
        return encode(result.structured_content).decode()
    return text

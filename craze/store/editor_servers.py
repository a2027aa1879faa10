"""How an editor's MCP servers reach the host of its session, without being stored.

They may hold secrets. A command line is public and a launch is saved, so they travel in a variable
of the host's environment. The host takes it out before it starts anything, and adds them to its
config, where they are confined and redacted as the user's own servers are.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import replace

from craze.errors import Failure
from craze.store.config import Config
from craze.store.config_tables import read_mcp_server
from craze.system.terminal_text import row_text
from protocol.acp.editor import EditorMcpServer

_VARIABLE = "CRAZE_EDITOR_MCP"


def servers_variable(servers: Sequence[EditorMcpServer]) -> tuple[dict[str, str], tuple[str, ...]]:
    """The variable for a new host, and a line for each server that is left out."""
    tables, notes = dict[str, object](), list[str]()
    for server in servers:
        name = row_text(server.name, 64)
        try:
            if name in tables:
                raise ValueError("another one has its name")
            read_mcp_server(name, table := _as_table(server))
            tables[name] = table
        except ValueError as error:
            notes.append(f"MCP server {name} is left out: {error}")
    return {_VARIABLE: json.dumps(tables)} if tables else {}, tuple(notes)


def with_editor_servers(config: Config) -> Config:
    """Take the variable out of this process's environment. The config's own servers win."""
    try:
        tables = json.loads(os.environ.pop(_VARIABLE, "{}"))
        servers = {name: read_mcp_server(name, table) for name, table in tables.items()}
    except (ValueError, AttributeError):
        raise Failure(f"{_VARIABLE} is for craze's own use; unset it") from None
    return replace(config, mcp={**servers, **config.mcp})


def _as_table(server: EditorMcpServer) -> dict[str, object]:
    if server.type == "http":
        return {"url": server.url, "headers": {each.name: each.value for each in server.headers}}
    if server.type != "stdio":
        raise ValueError("only stdio and HTTP are supported")
    env = {each.name: each.value for each in server.env}
    return {"command": server.command, "args": list(server.args), "env": env}

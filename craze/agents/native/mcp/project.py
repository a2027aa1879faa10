"""The MCP servers that a project names in `.mcp.json`, which run only in a trusted folder."""

import json
import os
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import trio

from craze.agents.interface import AgentLaunch
from craze.agents.native.event_sink import EventSink
from craze.agents.native.parent_dirs import project_dirs
from craze.agents.native.tools.environment import ToolEnvironment
from craze.agents.slash.file_scan import ReadBytes
from craze.store.config_tables import McpServer, read_mcp_server
from craze.system.files import decode_text, error_text, read_bytes
from craze.system.terminal_text import row_text
from protocol.text import MIB

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


async def project_servers(
    launch: AgentLaunch, env: ToolEnvironment, events: EventSink
) -> dict[str, McpServer]:
    """Read the servers from the repository's root down. A notice names what is left out."""
    paths = [folder / ".mcp.json" for folder in project_dirs(env.workspace)]
    if not any(map(os.path.lexists, paths)):
        return {}
    from craze.agents.provider_table import KNOWN
    from craze.agents.trust.gate import NOTE_KIND, start_terms

    # The files are read before the check, so that one which appears meanwhile cannot run unchecked.
    servers, problems = dict[str, McpServer](), list[str]()
    for path in filter(os.path.lexists, paths):
        # A link could lead to a file of keys that the sandbox hides, so it is read from inside.
        read = partial(servers_in, path, _visible_variables(env), problems, env.read_bytes)
        servers |= await trio.to_thread.run_sync(read, abandon_on_cancel=True)
    terms = await start_terms(next(row for row in KNOWN if row.id == "native"), launch)
    if terms.note:
        events.reports.notice(NOTE_KIND, terms.note)
        return {}
    for problem in problems:
        events.notice(problem)
    return servers


def servers_in(
    path: Path, variables: Mapping[str, str], problems: list[str], read: ReadBytes = read_bytes
) -> dict[str, McpServer]:
    """The servers of one file, with each `${NAME}` and `${NAME:-default}` filled in."""
    try:
        document = json.loads(decode_text(read(path, MIB)).strip() or "{}")
        listed = document.get("mcpServers", document) if isinstance(document, dict) else None
        if not isinstance(listed, dict):
            raise ValueError("it must be an object with mcpServers")
    except (OSError, ValueError, RecursionError) as error:
        problems.append(f"{path} is not read: {error_text(error)}")
        return {}
    servers = {}
    for name, entry in listed.items():
        try:
            if not (isinstance(entry, dict) and entry.get("disabled")):
                servers[row_text(name, 64)] = read_mcp_server(name, _filled(entry, variables))
        except (ValueError, RecursionError) as error:
            problems.append(f"MCP server {row_text(name, 64)} of {path} is left out: {error}")
    return servers


def _filled(value: object, variables: Mapping[str, str]) -> object:
    def lookup(match: re.Match[str]) -> str:
        if match[2] is None and match[1] not in variables:
            raise ValueError(f"{match[1]} is not set for this session's commands")
        return variables.get(match[1]) or match[2] or ""

    if isinstance(value, dict):
        return {key: _filled(each, variables) for key, each in value.items()}
    if isinstance(value, list):
        return [_filled(each, variables) for each in value]
    return _VARIABLE.sub(lookup, value) if isinstance(value, str) else value


def _visible_variables(env: ToolEnvironment) -> dict[str, str]:
    """The variables that a command of the session has. The file may use no others."""
    patterns = (*env.sandbox.policy.variables, *env.added_variables) if env.sandbox else ("*",)
    return {k: v for k, v in env.variables().items() if any(fnmatchcase(k, p) for p in patterns)}

"""A provider's sandbox: what it must allow, and which keys it lets in."""

import os
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from craze.agents.interface import AgentLaunch
from craze.agents.known_keys import keys_in_login, keys_in_settings, known_keys
from craze.agents.provider import Provider
from craze.agents.providers import find_binary
from craze.agents.sandbox_needs import NEEDS
from craze.store.config import Config
from craze.store.config_tables import McpCommand
from craze.system.files import read_text
from craze.workspace.repository import find_repository
from craze.workspace.sandbox.agent_state import login_text, settings_text
from craze.workspace.sandbox.confinement import Sandbox, open_read_only
from craze.workspace.sandbox.needs import ProviderNeeds, expand
from craze.workspace.sandbox.policy_builder import SandboxRequest, build_policy
from protocol.control.launch import LaunchSpec
from protocol.text import MIB

_ANY_LAUNCH = LaunchSpec()


def sandbox_request(
    provider: Provider,
    workspace: Path,
    config: Config,
    spec: LaunchSpec = _ANY_LAUNCH,
    *,
    session_id: str = "",
    agent_bin: str = "",
    read: tuple[str, ...] = (),
) -> SandboxRequest:
    """What a sandbox must allow for this provider to run in `workspace`."""
    needs = NEEDS.get(provider.id, ProviderNeeds())
    own_state = agent.state if (agent := config.agents.get(provider.id)) else ()
    read += (*needs.read, *spec.plugin_dirs)
    return SandboxRequest(
        workspace=workspace,
        config=config.sandbox,
        needs=replace(needs, read=read, write=needs.write + own_state),
        session_id=session_id,
        programs=_programs(provider, config, agent_bin),
        hidden=spec.hidden_paths,
        hosts=spec.allowed_hosts,
        with_history=not spec.private_history,
        environ={**os.environ, **provider.env},
    )


def read_only_sandbox(provider: Provider, launch: AgentLaunch, config: Config) -> Sandbox:
    """A sandbox in which the agent can change nothing but its own state. Raises `Failure`."""
    if launch.sandbox:
        return launch.sandbox.read_only()
    request = sandbox_request(
        provider,
        launch.workspace,
        config,
        launch.spec,
        session_id=launch.craze_session_id,
        agent_bin=launch.agent_bin,
    )
    return open_read_only(request)


def credentials_let_in(provider: Provider, workspace: Path, config: Config) -> set[str]:
    """The keys and tokens that the provider's sandbox could read now.

    It blocks. Raises `Failure`.
    """
    request = sandbox_request(provider, workspace, config)
    patterns = build_policy(request).variables
    variables = {
        name: value
        for name, value in request.environ.items()
        if any(fnmatchcase(name, pattern) for pattern in patterns)
    }
    listed = [expand(path, os.environ) for path in (*config.sandbox.read, *config.sandbox.write)]
    if repository := find_repository(workspace):
        listed.append(repository.common_dir / "config")
    states = replace(request.needs, homes=(*request.needs.homes, *request.needs.write))
    found = {
        *known_keys(config, variables),
        *keys_in_settings(settings_text(states, request.environ)),
        *keys_in_login(login_text(states, request.environ)),
    }
    for path in listed:
        with suppress(OSError):
            found.update(keys_in_settings(read_text(path, MIB)))
    return found


def _programs(provider: Provider, config: Config, agent_bin: str) -> tuple[str, ...]:
    """The agent and the MCP servers, with the scripts that their command lines name."""
    words = [find_binary(provider, agent_bin) or "", *provider.arguments]
    for server in config.mcp.values():
        if isinstance(server, McpCommand):
            words += [server.command, *server.args]
    return tuple(word for word in words if word.startswith("/") and os.path.isfile(word))  # noqa: PTH113

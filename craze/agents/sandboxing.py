"""The sandbox policy for a provider: its state is writable, and its program can be seen."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from craze.agents.binaries import find_binary
from craze.agents.interface import AgentLaunch
from craze.agents.provider import Provider
from craze.store.config import Config
from craze.workspace.repository import real
from craze.workspace.sandbox.confinement import Sandbox, open_sandbox
from craze.workspace.sandbox.policy import Policy
from craze.workspace.sandbox.rules import build_policy, expanded


def policy_for(
    provider: Provider,
    workspace: Path,
    config: Config,
    hidden: Sequence[str] = (),
    agent_bin: str = "",
) -> Policy:
    """Raises `Failure`."""
    binary = find_binary(provider, agent_bin) if provider.programs or agent_bin else None
    programs = [str(Path(binary).parent), str(real(binary).parent), binary] if binary else []
    return build_policy(
        workspace, config.sandbox, state=provider.state_paths, programs=programs, hidden=hidden
    )


def read_only_sandbox(provider: Provider, launch: AgentLaunch, config: Config) -> Sandbox:
    """A sandbox in which the agent can change nothing but its own state. Raises `Failure`."""
    sandbox = launch.sandbox or open_sandbox(
        policy_for(provider, launch.workspace, config, agent_bin=launch.agent_bin),
        provider.state_paths,
    )
    state = set(map(expanded, provider.state_paths))
    rules = [
        replace(rule, access="read") if rule.access == "write" and rule.path not in state else rule
        for rule in sandbox.policy.rules
    ]
    return replace(sandbox, policy=Policy.of(rules, network=sandbox.policy.network))

"""The sandbox policy for a provider: its state is writable, and its program can be seen."""

from collections.abc import Sequence
from pathlib import Path

from craze.agents.binaries import find_binary
from craze.agents.provider import Provider
from craze.store.config import Config
from craze.workspace.repository import real
from craze.workspace.sandbox.policy import Policy
from craze.workspace.sandbox.rules import build_policy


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

"""From a row of the provider table to an `Agent`. Only the code that will run is imported."""

from craze.agents.interface import MakeAgent
from craze.agents.provider import Provider
from craze.store.config import Config


def agent_maker(provider: Provider, config: Config) -> MakeAgent:
    """Imports happen now, so that a host does not depend on files that an upgrade replaces."""
    if provider.kind == "native":
        from craze.agents.native.agent import NativeAgent

        return lambda launch: NativeAgent(launch, config)
    if provider.kind == "acp":
        from craze.agents.acp.agent import AcpAgent

        return lambda launch: AcpAgent(provider, launch, config)
    from craze.agents.adapters.agent import LineAgent

    return lambda launch: LineAgent(provider, launch, config)

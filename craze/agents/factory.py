"""From a row of the provider table to the `Agent` that runs it."""

from craze.agents.interface import MakeAgent
from craze.agents.provider import Provider
from craze.store.config import Config


def agent_maker(provider: Provider, config: Config) -> MakeAgent:
    """Return a function that makes this provider's agent, and import only that kind.

    The import happens now, so that a running host does not need files that an upgrade replaces.
    """
    if provider.kind == "native":
        from craze.agents.native.agent import NativeAgent

        return lambda launch: NativeAgent(launch, config)
    if provider.kind == "acp":
        from craze.agents.acp.agent import AcpAgent

        return lambda launch: AcpAgent(provider, launch, config)
    from craze.agents.adapters.agent import LineAgent

    return lambda launch: LineAgent(provider, launch, config)

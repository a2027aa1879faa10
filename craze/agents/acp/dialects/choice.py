"""Which dialect an agent speaks."""

from craze.agents.acp.dialects.standard import Dialect
from craze.agents.acp.run import AcpRun
from craze.agents.permission_levels import CLAUDE


def dialect_for(talk: AcpRun) -> Dialect:
    """The provider's row says. An agent under another name gives itself away by its logins."""
    named, offers = talk.provider.dialect, talk.greeting.offers_login
    if named == "cursor" or (named == "standard" and offers("cursor_login")):
        from craze.agents.acp.dialects.cursor import CursorDialect

        return CursorDialect(talk)
    if named == "grok" or offers("xai.api_key"):
        from craze.agents.acp.dialects.grok import GrokDialect

        return GrokDialect(talk)
    if talk.greeting.agent_info.name == CLAUDE:
        from craze.agents.acp.dialects.claude import ClaudeDialect

        return ClaudeDialect(talk)
    return Dialect(talk)

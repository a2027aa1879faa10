"""Which dialect an agent speaks."""

from craze.agents.acp.conversation import Conversation
from craze.agents.acp.dialects.standard import Dialect
from craze.agents.boundaries import CLAUDE


def dialect_for(talk: Conversation) -> Dialect:
    """The provider's row says. An agent under another name gives itself away by its logins."""
    named, offers = talk.provider.dialect, talk.greeting.offers_login
    if named == "cursor" or (named == "standard" and offers("cursor_login")):
        from craze.agents.acp.dialects.cursor import Cursor

        return Cursor(talk)
    if named == "grok" or offers("xai.api_key"):
        from craze.agents.acp.dialects.grok import Grok

        return Grok(talk)
    if talk.greeting.agent_info.name == CLAUDE:
        from craze.agents.acp.dialects.claude import Claude

        return Claude(talk)
    return Dialect(talk)

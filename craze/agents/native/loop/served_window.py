"""Keeping a conversation within the window of a server that cuts long requests in silence."""

from dataclasses import replace

from craze.agents.native.loop.conversation import Conversation
from craze.llm.api.messages import ModelError
from craze.llm.models.ollama import HOW_TO_RAISE

_ROOMY = 32_000


async def learn_window(conversation: Conversation) -> None:
    """Ask the server for its window, and adopt it unless the model's entry has a smaller one."""
    models, model = conversation.context.models, conversation.settings.model
    served = await models.served_window(model)
    if not served or conversation.settings.model is not model:
        return
    listed = models.table.find(model.provider, model.wire_model, model.alias) or model
    window = min(listed.context_window or served, served)
    conversation.settings.model = replace(model, context_window=window)
    is_news = conversation.served_windows.get(model.origin) != served
    conversation.served_windows[model.origin] = served
    if is_news and conversation.tokens < served < _ROOMY and not conversation.events.agent:
        conversation.events.notice(f"{_described(conversation)}, which is little; {HOW_TO_RAISE}")


def refuse_if_cut(conversation: Conversation) -> None:
    """Raise the overflow error that the server does not, if the next request is too long."""
    served = conversation.served_windows.get(conversation.settings.model.origin)
    if served and conversation.tokens >= served:
        needed = f"this request has about {conversation.tokens:,}"
        raise ModelError(f"{_described(conversation)}, and {needed}; {HOW_TO_RAISE}", "overflow")


def _described(conversation: Conversation) -> str:
    model = conversation.settings.model
    served = conversation.served_windows[model.origin]
    return f"Ollama gives {model.wire_model} a window of {served:,} tokens"

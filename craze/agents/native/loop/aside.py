"""A side question: one request from the conversation's context, which leaves no trace in it."""

from collections.abc import Callable, Sequence

import trio

from craze.agents.native.loop.conversation import Conversation
from craze.agents.native.prompts import prompt_text
from craze.agents.native.transcript.history import user_text
from craze.llm.api.messages import ChatMessage, Delta, ModelError, ModelStep, TextDelta, TextPart
from craze.llm.models.model import ModelSpec
from craze.system.redaction import RedactedStream
from protocol.control.queries import AskAside

RETRY_PAUSE = 0.5


async def ask_aside(
    conversation: Conversation, model: ModelSpec, call: AskAside, stream: Callable[[str], None]
) -> ModelStep:
    """Ask the model, and once more if that fails before any text. Raises `ModelError`."""
    context, streamed = conversation.context, False
    request = conversation.request(then=context.env.redactor.within(_thread(conversation, call)))
    redacted = RedactedStream(context.env.redactor)

    async def show(deltas: Sequence[Delta]) -> None:
        nonlocal streamed
        text = "".join(delta.text for delta in deltas if isinstance(delta, TextDelta))
        streamed |= bool(text)
        if piece := redacted.feed(text):
            stream(piece)

    try:
        step = await context.stream_for(model)(request, show)
    except ModelError as error:
        if streamed or not error.retryable:
            raise
        await trio.sleep(RETRY_PAUSE)
        step = await context.stream_for(model)(request, show)
    if rest := redacted.flush():
        stream(rest)
    return step


def _thread(conversation: Conversation, call: AskAside) -> tuple[ChatMessage, ...]:
    """The earlier side questions and this one, as messages to follow the context."""
    # A running turn's prompt is only quoted: as a message of its own, the model would work on it.
    prompts = conversation.in_progress
    running = prompt_text("aside_running", prompt="\n\n".join(prompts)) if prompts else ""
    messages = []
    for pair in call.prior:
        messages.append(user_text(prompt_text("aside", question=pair.question, running="")))
        messages.append(ChatMessage("assistant", (TextPart(pair.answer or "(no answer)"),)))
    return (*messages, user_text(prompt_text("aside", question=call.question, running=running)))

"""The words in an answer: a reason for a rejection, or a question's typed answer."""

from collections.abc import Callable
from dataclasses import replace

from craze.system.terminal_text import row_text
from protocol.control import limits
from protocol.control.asks import Answer, Ask, Permission, Plan, said_to, summary_of
from protocol.control.errors import Refusal
from protocol.text import size

_SUBJECT_CELLS = 120


def with_clean_words(answer: Answer, redact: Callable[[str], str]) -> Answer:
    """Blank words are dropped and known keys removed, before any of it is logged."""
    texts = answer.texts or {}
    if size(answer.reason) + sum(map(size, texts.values())) > limits.QUEUED_TEXT:
        raise Refusal("text_too_long", f"an answer is at most {limits.QUEUED_TEXT >> 10} KiB")
    cleaned = {item: redact(text.strip()) for item, text in texts.items() if text.strip()}
    return replace(answer, reason=redact(answer.reason.strip()), texts=cleaned or None)


def as_message(ask: Ask, answer: Answer) -> str:
    """The words as a message from the user, which says what they answer."""
    if isinstance(ask, Permission):
        return f"I rejected `{row_text(summary_of(ask), _SUBJECT_CELLS)}`: {answer.reason}"
    if isinstance(ask, Plan):
        return f"I rejected the plan: {answer.reason}"
    if answer.skip:
        return f"I skipped your question: {answer.reason}"
    return "\n".join(
        f'My answer to "{row_text(item.prompt, _SUBJECT_CELLS)}": {"; ".join(said)}'
        for item in ask.questions
        if (said := said_to(item, answer.answers, answer.texts))
    )

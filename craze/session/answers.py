"""The rules for answers: which fit an ask, and how their words reach the agent. No I/O."""

from collections.abc import Callable
from dataclasses import fields, replace

from craze.system.terminal_text import row_text
from protocol.control import limits
from protocol.control.asks import (
    Answer,
    Ask,
    Permission,
    Plan,
    Question,
    QuestionOption,
    said_to,
    summary_of,
)
from protocol.control.errors import Refusal
from protocol.text import size

_ONLY_CHOICE = (QuestionOption(label="OK"),)
_SUBJECT_CELLS = 120


def answerable(ask: Ask) -> Ask:
    """`ask`, with something to pick for every question."""
    if not isinstance(ask, Question):
        return ask
    items = tuple(replace(item, options=item.options or _ONLY_CHOICE) for item in ask.questions)
    return replace(ask, questions=items)


def fits(ask: Ask, answer: Answer) -> bool:
    """Whether `answer` is valid for `ask`. Only a rejection may have a reason."""
    given = {field.name for field in fields(answer) if getattr(answer, field.name)}
    if isinstance(ask, Plan):
        return given in ({"accept"}, {"reject"}, {"reject", "reason"})
    if isinstance(ask, Permission):
        kinds = [option.kind for option in ask.options if option.option_id == answer.option_id]
        if given == {"option_id", "reason"}:
            return bool(kinds) and all(kind.startswith("reject") for kind in kinds)
        return given - {"reason"} == {"cancel"} or (given == {"option_id"} and bool(kinds))
    if given and given <= {"answers", "texts"}:
        options = {item.id: {option.id for option in item.options} for item in ask.questions}
        picks = (answer.answers or {}).items()
        return options.keys() >= set(answer.texts or ()) and all(
            item in options and options[item].issuperset(ids or ()) for item, ids in picks
        )
    return given - {"reason"} == {"skip"} or not (given or ask.questions)


def with_clean_words(answer: Answer, redact: Callable[[str], str]) -> Answer:
    """`answer` without blank texts and known keys, so that it can be logged."""
    texts = answer.texts or {}
    if size(answer.reason) + sum(map(size, texts.values())) > limits.QUEUED_TEXT:
        raise Refusal("text_too_long", f"an answer is at most {limits.QUEUED_TEXT >> 10} KiB")
    cleaned = {item: redact(text.strip()) for item, text in texts.items() if text.strip()}
    return replace(answer, reason=redact(answer.reason.strip()), texts=cleaned or None)


def as_message(ask: Ask, answer: Answer) -> str:
    """The answer's words as a message from the user, which also says what they answer."""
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

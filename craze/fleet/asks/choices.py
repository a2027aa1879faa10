"""Turns the flags of `craze answer` into an answer that fits the ask. No I/O."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from craze.errors import UsageError
from craze.system.units import counted
from protocol.control.asks import (
    Answer,
    Ask,
    Permission,
    Plan,
    Question,
    QuestionItem,
    kind_of,
    rejection,
    said_to,
)
from protocol.frozen import frozen


class AskOption(NamedTuple):
    key: str
    """What `--option` takes: the option's number, or its id if the ids are numbers too."""
    id: str
    label: str


@frozen
class TypedAnswer:
    answer: Answer
    outcome: Literal["allowed", "rejected", "accepted", "answered", "skipped"]
    labels: tuple[str, ...] = ()


def options_of(ask: Permission | QuestionItem) -> list[AskOption]:
    if isinstance(ask, Permission):
        pairs = [(each.option_id, each.name) for each in ask.options]
    else:
        pairs = [(each.id, each.label) for each in ask.options]
    numbered = not any(id_.isdigit() for id_, _ in pairs)
    return [AskOption(str(n) if numbered else pair[0], *pair) for n, pair in enumerate(pairs, 1)]


def flags_for(ask: Ask) -> str:
    """Name the flags that can answer this ask, for a hint."""
    if isinstance(ask, Permission):
        return "--allow, --reject, --reason TEXT or --option N"
    if isinstance(ask, Plan):
        return "--accept, --reject or --reason TEXT"
    picks = ["--option N,N" if item.allow_multiple else "--option N" for item in ask.questions]
    return f"{' '.join(picks)}, --text TEXT or --reject" if picks else "--reject"


def choose(
    ask: Ask, verdict: str, options: Sequence[str] = (), texts: Sequence[str] = (), reason: str = ""
) -> TypedAnswer:
    """Build the answer. `verdict` is the name of the flag that was given. Raises `UsageError`."""
    choice = _choice(ask, verdict or ("reject" if reason else ""), options, texts)
    if reason and choice.outcome not in ("rejected", "skipped"):
        raise UsageError("--reason goes only with a rejection")
    return replace(choice, answer=replace(choice.answer, reason=reason))


def _choice(ask: Ask, verdict: str, options: Sequence[str], texts: Sequence[str]) -> TypedAnswer:
    match ask, verdict:
        case _, "reject" if not texts:
            return TypedAnswer(
                rejection(ask), "skipped" if isinstance(ask, Question) else "rejected"
            )
        case Permission(), "allow" if not texts:
            return _allow(ask)
        case Permission(), "option" if len(options) == 1 and not texts:
            return _permit(ask, _pick(options_of(ask), options[0]))
        case Question(), "option" | "" if ask.questions and (options or texts):
            return _reply(ask, options, texts)
        case Plan(), "accept" if not texts:
            return TypedAnswer(Answer(accept=True), "accepted")
    raise UsageError(f"{ask.id} is a {kind_of(ask)}, which takes {flags_for(ask)}")


def _allow(ask: Permission) -> TypedAnswer:
    """Pick "allow once". An agent saves "always" as a rule, so only the user may pick that."""
    if option := ask.option_of_kind("allow_once"):
        return TypedAnswer(Answer(option_id=option.option_id), "allowed")
    raise UsageError(f"{ask.id} cannot be allowed just once; {_advice(options_of(ask))}")


def _permit(ask: Permission, picked: AskOption) -> TypedAnswer:
    kind = next(each.kind for each in ask.options if each.option_id == picked.id)
    answer, labels = Answer(option_id=picked.id), (picked.label,)
    if kind.startswith("allow"):
        return TypedAnswer(answer, "allowed", labels)
    return TypedAnswer(answer, "rejected" if kind.startswith("reject") else "answered", labels)


def _reply(ask: Question, options: Sequence[str], texts: Sequence[str]) -> TypedAnswer:
    """Answer each question, in order, with one `--option` or one `--text`.

    A lone question can have several `--option` flags. When both flags are used, an empty value
    leaves that question to the other flag.
    """
    groups = [options] if options and len(ask.questions) == 1 else [[word] for word in options]
    for flag, given in (("--option", groups), ("--text", texts)):
        if given and len(given) != len(ask.questions):
            count = counted(len(ask.questions), "question")
            raise UsageError(f"{ask.id} has {count}: give one {flag} for each")
    if not options and not any(text.strip() for text in texts):
        raise UsageError("--text is empty")
    typed = {
        item.id: text for item, text in zip(ask.questions, texts, strict=False) if text.strip()
    }
    picks = {
        item.id: _picks(item, words)
        for item, words in zip(ask.questions, groups, strict=False)
        if any(words) or item.id not in typed
    }
    answers = {item: tuple(each.id for each in picked) for item, picked in picks.items()}
    answer = Answer(answers=answers or None, texts=typed or None)
    labels = (each for item in ask.questions for each in said_to(item, answers, typed))
    return TypedAnswer(answer, "answered", tuple(labels))


def _picks(item: QuestionItem, typed: Sequence[str]) -> list[AskOption]:
    """Find the options that were typed. A value that names no option is split at its commas."""
    options = options_of(item)
    parts = [
        part for word in typed for part in ([word] if _find(options, word) else word.split(","))
    ]
    picked = list(dict.fromkeys(_pick(options, part) for part in parts))
    if len(picked) > 1 and not item.allow_multiple:
        raise UsageError("that question takes only one option")
    return picked


def _pick(options: Sequence[AskOption], typed: str) -> AskOption:
    if option := _find(options, typed):
        return option
    raise UsageError(f"no such option; {_advice(options)}")


def _find(options: Sequence[AskOption], typed: str) -> AskOption | None:
    by_key = [each for each in options if typed.strip() in (each.key, each.id)]
    by_label = [each for each in options if each.label.casefold() == typed.strip().casefold()]
    found = by_key or by_label
    return found[0] if len(found) == 1 else None


def _advice(options: Sequence[AskOption]) -> str:
    return "--option takes " + ", ".join(f"{each.key} ({each.label})" for each in options)

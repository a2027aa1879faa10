"""From what a person typed to an answer that fits the ask. No I/O."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from craze.errors import UsageError
from protocol.control.asks import Answer, Ask, Permission, Plan, Question, QuestionItem, kind_of
from protocol.frozen import frozen


class Option(NamedTuple):
    key: str
    """What `--option` takes: its number, unless that could be mistaken for an id."""
    id: str
    label: str


@frozen
class Choice:
    answer: Answer
    outcome: Literal["allowed", "rejected", "accepted", "answered", "skipped"]
    labels: tuple[str, ...] = ()


def options_of(ask: Permission | QuestionItem) -> list[Option]:
    if isinstance(ask, Permission):
        pairs = [(each.option_id, each.name) for each in ask.options]
    else:
        pairs = [(each.id, each.label) for each in ask.options]
    numbered = not any(id_.isdigit() for id_, _ in pairs)
    return [Option(str(n) if numbered else pair[0], *pair) for n, pair in enumerate(pairs, 1)]


def flags_for(ask: Ask) -> str:
    if isinstance(ask, Permission):
        return "--allow, --reject or --option N"
    if isinstance(ask, Plan):
        return "--accept or --reject"
    picks = ["--option N,N" if item.allow_multiple else "--option N" for item in ask.questions]
    return " or ".join(filter(None, (" ".join(picks), "--reject")))


def choose(ask: Ask, verdict: str, options: Sequence[str] = ()) -> Choice:
    """`verdict` is the name of the flag that was given. Raises `UsageError`."""
    match ask, verdict:
        case Permission(), "allow":
            return _allow(ask)
        case Permission(), "reject":
            option = ask.option_of_kind("reject_once")
            answer = Answer(option_id=option.option_id) if option else Answer(cancel=True)
            return Choice(answer, "rejected")
        case Permission(), "option" if len(options) == 1:
            return _permit(ask, _pick(options_of(ask), options[0]))
        case Question(), "option" if ask.questions:
            return _reply(ask, options)
        case Question(), "reject":
            return Choice(Answer(skip=True), "skipped")
        case Plan(), "accept":
            return Choice(Answer(accept=True), "accepted")
        case Plan(), "reject":
            return Choice(Answer(reject=True), "rejected")
    raise UsageError(f"{ask.id} is a {kind_of(ask)}, which takes {flags_for(ask)}")


def _allow(ask: Permission) -> Choice:
    """An agent saves "always" as a rule, so that is never picked on the user's behalf."""
    if option := ask.option_of_kind("allow_once"):
        return Choice(Answer(option_id=option.option_id), "allowed")
    raise UsageError(f"{ask.id} cannot be allowed just once; {_advice(options_of(ask))}")


def _permit(ask: Permission, picked: Option) -> Choice:
    kind = next(each.kind for each in ask.options if each.option_id == picked.id)
    answer, labels = Answer(option_id=picked.id), (picked.label,)
    if kind.startswith("allow"):
        return Choice(answer, "allowed", labels)
    return Choice(answer, "rejected" if kind.startswith("reject") else "answered", labels)


def _reply(ask: Question, typed: Sequence[str]) -> Choice:
    """One `--option` for each question, in order. A lone question can have several."""
    groups = [typed] if len(ask.questions) == 1 else [[word] for word in typed]
    if len(groups) != len(ask.questions):
        raise UsageError(f"{ask.id} has {len(ask.questions)} questions: give one --option for each")
    picks = {item.id: _picks(item, each) for item, each in zip(ask.questions, groups, strict=True)}
    answers = {item: tuple(each.id for each in picked) for item, picked in picks.items()}
    labels = tuple(each.label for picked in picks.values() for each in picked)
    return Choice(Answer(answers=answers), "answered", labels)


def _picks(item: QuestionItem, typed: Sequence[str]) -> list[Option]:
    options = options_of(item)
    parts = [
        part for word in typed for part in ([word] if _find(options, word) else word.split(","))
    ]
    picked = list(dict.fromkeys(_pick(options, part) for part in parts))
    if len(picked) > 1 and not item.allow_multiple:
        raise UsageError("that question takes only one option")
    return picked


def _pick(options: Sequence[Option], typed: str) -> Option:
    if option := _find(options, typed):
        return option
    raise UsageError(f"no such option; {_advice(options)}")


def _find(options: Sequence[Option], typed: str) -> Option | None:
    by_key = [each for each in options if typed.strip() in (each.key, each.id)]
    by_label = [each for each in options if each.label.casefold() == typed.strip().casefold()]
    found = by_key or by_label
    return found[0] if len(found) == 1 else None


def _advice(options: Sequence[Option]) -> str:
    return "--option takes " + ", ".join(f"{each.key} ({each.label})" for each in options)

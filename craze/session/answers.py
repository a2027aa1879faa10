"""Which answers fit an ask, and which asks craze answers by itself."""

from dataclasses import fields, replace

from protocol.control.asks import Answer, Ask, Permission, Plan, Question, QuestionOption
from protocol.control.launch import LaunchSpec
from protocol.frozen import frozen

_ONLY_CHOICE = (QuestionOption(label="OK"),)


@frozen
class Automatic:
    answer: Answer | None
    ends_turn: bool = False


def automatic(ask: Ask, spec: LaunchSpec, *, one_shot: bool, accept_plan: bool) -> Automatic | None:
    """None leaves the ask to a person."""
    if isinstance(ask, Permission):
        if spec.asks_permission:
            return None
        # Agents save "always" as a rule of their own, which would outlast this session's policy.
        option = ask.option_of_kind("allow_once", "allow_always")
        return Automatic(Answer(option_id=option.option_id) if option else None)
    if not (one_shot or spec.unattended):
        return None
    if isinstance(ask, Question):
        return Automatic(Answer(answers={item.id: (item.options[0].id,) for item in ask.questions}))
    return Automatic(Answer(accept=True)) if accept_plan else Automatic(None, ends_turn=True)


def answerable(ask: Ask) -> Ask:
    """`ask`, with something to pick for every question."""
    if not isinstance(ask, Question):
        return ask
    items = tuple(replace(item, options=item.options or _ONLY_CHOICE) for item in ask.questions)
    return replace(ask, questions=items)


def fits(ask: Ask, answer: Answer) -> bool:
    """A reason goes only with a refusal, so words can never ride on an approval."""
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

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
    given = {field.name for field in fields(answer) if getattr(answer, field.name)}
    if isinstance(ask, Plan):
        return given in ({"accept"}, {"reject"})
    if isinstance(ask, Permission):
        offered = any(option.option_id == answer.option_id for option in ask.options)
        return given == {"cancel"} or (given == {"option_id"} and offered)
    if given == {"answers"} and answer.answers:
        options = {item.id: {option.id for option in item.options} for item in ask.questions}
        picks = answer.answers.items()
        return all(item in options and options[item].issuperset(ids or ()) for item, ids in picks)
    return given == {"skip"} or not (given or ask.questions)

"""Which answers fit an ask."""

from dataclasses import fields, replace

from protocol.control.asks import Answer, Ask, Permission, Plan, Question, QuestionOption

_ONLY_CHOICE = (QuestionOption(label="OK"),)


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

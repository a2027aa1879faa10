"""An agent's form (an ACP elicitation), shown as a question card with a question for each field.

Claude and Codex follow a field of choices with a text field for the user's own answer. The two
become one question here. If the user types words that the form has no field for, the form is
declined, and the session sends the words as a message.
"""

import math
from contextlib import suppress
from functools import partial

from craze.agents.acp.run import AcpRun
from craze.system.rpc_peer import Incoming
from craze.system.terminal_text import row_text
from protocol.acp.calls import dig, dig_text
from protocol.acp.requests import Elicitation, Form, FormField, FormReply
from protocol.codec import from_json
from protocol.control.asks import Answer, Question, QuestionItem, QuestionOption
from protocol.jsonrpc import Request

_YES_OR_NO = (QuestionOption("true", "Yes"), QuestionOption("false", "No"))
_LEFT_EMPTY = (QuestionOption("", "No answer"),)
_CONSENT = "consent"
_CODEX_OTHER = "None of the above"
_TYPED = {"string": "", "number": " (a number)", "integer": " (a whole number)"}
"""The field types that are answered by typing, and the hint that each adds to its question."""


def elicit(run: AcpRun, message: Incoming) -> None:
    """Open a card for the agent's form, or decline a form that no card can answer."""
    request = from_json(Elicitation, message.params)
    if question := question_for(request):
        agent = run.children.get(request.session_id, "")
        reply = partial(form_reply, request.requested_schema)
        run.asks.open(
            message, question, reply, agent, lambda answer: reply(answer).action == "accept"
        )
    elif isinstance(message, Request):
        asked = row_text(request.message)
        run.reports.notice("question", f"declined a form that a card cannot answer: {asked}")
        run.peer.respond(message.id, FormReply("decline"))


def question_for(request: Elicitation) -> Question | None:
    """Build the card, or return None if the form needs a browser, a secret or a complex value."""
    form = request.requested_schema
    if request.mode != "form":
        return None
    if not form.properties:
        return Question(questions=(QuestionItem(_CONSENT, request.message, _YES_OR_NO),))
    companions = set(_companions(form).values())
    fields = {
        name: field
        for name, field in form.properties.items()
        if name not in companions and _can_be_asked(field)
    }
    if not fields or not fields.keys() >= set(form.required):
        return None
    [(name, first), *others] = fields.items()
    if others or _is_from_codex(first):
        items = (_item(name, field, _prompt(name, field)) for name, field in fields.items())
        return Question(title=request.message, questions=tuple(items))
    prompt = "\n".join(dict.fromkeys(filter(None, (request.message, first.description))))
    return Question(title=first.title, questions=(_item(name, first, prompt),))


def form_reply(form: Form, answer: Answer | None) -> FormReply:
    """Turn a card's answer into the reply to the form."""
    if answer is None:
        return FormReply("cancel")
    picks = {name: ids for name, ids in (answer.answers or {}).items() if ids and any(ids)}
    if not form.properties:
        agrees = picks.get(_CONSENT) == ("true",) and not answer.texts
        return FormReply("accept", {}) if agrees else FormReply("decline")
    content = {name: _picked(form.properties[name], ids) for name, ids in picks.items()}
    for name, text in (answer.texts or {}).items():
        if (values := _typed(form, name, text)) is None:
            return FormReply("decline")
        content = values | content
    if not content or not content.keys() >= set(form.required):
        return FormReply("decline")
    return FormReply("accept", content)


def _companions(form: Form) -> dict[str, str]:
    """Map each field of choices to the text field that goes with it, if it has one."""
    owners = {
        name: dig_text(field.meta, "codex", "questionId") or name.removesuffix("_custom")
        for name, field in form.properties.items()
        if field.type == "string" and not field.choices and name not in form.required
    }
    choosing = {name for name, field in form.properties.items() if field.choices}
    return {owner: name for name, owner in owners.items() if owner in choosing}


def _can_be_asked(field: FormField) -> bool:
    """Whether a card can ask this. Never a secret: answers are journaled and shown to all."""
    is_secret = dig(field.meta, "codex", "isSecret") is True
    return not is_secret and (bool(_options(field)) or field.type in _TYPED)


def _is_from_codex(field: FormField) -> bool:
    return dig(field.meta, "codex") is not None


def _prompt(name: str, field: FormField) -> str:
    """The question to show. Codex puts it in the title, and a heading in the description."""
    if _is_from_codex(field) and field.title:
        return field.title
    return ": ".join(filter(None, (field.title, field.description))) or name


def _options(field: FormField) -> tuple[QuestionOption, ...]:
    if field.type == "boolean":
        return _YES_OR_NO
    return tuple(QuestionOption(c.value, c.title, c.description) for c in field.choices)


def _item(name: str, field: FormField, prompt: str) -> QuestionItem:
    if options := _options(field):
        return QuestionItem(name, prompt, options, allow_multiple=field.type == "array")
    return QuestionItem(name, prompt + _TYPED[field.type], _LEFT_EMPTY)


def _picked(field: FormField, ids: tuple[str, ...]) -> object:
    if field.type == "array":
        return list(ids)
    return ids[0] == "true" if field.type == "boolean" else ids[0]


def _typed(form: Form, name: str, text: str) -> dict[str, object] | None:
    """The form's values for a typed answer to field `name`, or None if they cannot hold it."""
    field = form.properties[name]
    if companion := _companions(form).get(name):
        needs_other = any(choice.value == _CODEX_OTHER for choice in field.choices)
        return {name: _CODEX_OTHER, companion: text} if needs_other else {companion: text}
    if _options(field):
        return None
    if field.type == "string":
        return {name: text}
    with suppress(ValueError, OverflowError):
        number = int(text) if field.type == "integer" else float(text)
        return {name: number} if math.isfinite(number) else None
    return None

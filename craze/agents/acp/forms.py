"""A form that an agent wants filled in, as a question card. Only choices can be answered."""

from functools import partial

from craze.agents.acp.conversation import Conversation
from craze.agents.acp.peer import Incoming
from craze.system.terminal_text import row_text
from protocol.acp.requests import Elicitation, Form, FormField, FormReply
from protocol.codec import from_json
from protocol.control.asks import Answer, Question, QuestionItem, QuestionOption
from protocol.jsonrpc import Request

_YES_OR_NO = (QuestionOption("true", "Yes"), QuestionOption("false", "No"))
_CONSENT = "consent"


def elicit(talk: Conversation, message: Incoming) -> None:
    request = from_json(Elicitation, message.params)
    if question := question_for(request):
        agent = talk.children.get(request.session_id, "")
        talk.asks.open(message, question, partial(form_reply, request.requested_schema), agent)
    elif isinstance(message, Request):
        asked = row_text(request.message)
        talk.outbox.notice("question", f"declined a form that needs more than choices: {asked}")
        talk.peer.respond(message.id, FormReply("decline"))


def question_for(request: Elicitation) -> Question | None:
    """`None` if the form cannot be answered by choosing."""
    form = request.requested_schema
    if request.mode != "form":
        return None
    if not form.properties:
        return Question(questions=(QuestionItem(_CONSENT, request.message, _YES_OR_NO),))
    fields = {name: field for name, field in form.properties.items() if _options(field)}
    if not fields or not fields.keys() >= set(form.required):
        return None
    if len(fields) == 1:
        [(name, field)] = fields.items()
        return Question(title=field.title, questions=(_item(name, field, request.message),))
    items = (_item(name, f, f.description or f.title or name) for name, f in fields.items())
    return Question(title=request.message, questions=tuple(items))


def form_reply(form: Form, answer: Answer | None) -> FormReply:
    if answer is None:
        return FormReply("cancel")
    picks = {name: picked for name, picked in (answer.answers or {}).items() if picked}
    if not form.properties:
        return FormReply("accept", {}) if picks.get(_CONSENT) == ("true",) else FormReply("decline")
    if not picks or not picks.keys() >= set(form.required):
        return FormReply("decline")
    return FormReply("accept", {k: _value(form.properties[k], v) for k, v in picks.items()})


def _options(field: FormField) -> tuple[QuestionOption, ...]:
    if field.type == "boolean":
        return _YES_OR_NO
    return tuple(QuestionOption(c.value, c.title, c.description) for c in field.choices)


def _item(name: str, field: FormField, prompt: str) -> QuestionItem:
    return QuestionItem(name, prompt, _options(field), allow_multiple=field.type == "array")


def _value(field: FormField, picked: tuple[str, ...]) -> object:
    if field.type == "array":
        return list(picked)
    return picked[0] == "true" if field.type == "boolean" else picked[0]

"""The card of an ask, in the inbox and in a session, and the answer that its form gives."""

from craze.client.session import RemoteSession
from craze.errors import Failure
from craze.web.rendering import macros
from craze.web.screen import PageAction
from protocol.control.asks import Answer, Ask, Permission, Plan, Question, kind_of, rejection
from protocol.control.commands import AnswerAsk
from protocol.control.queries import GetAsk
from protocol.control.session_info import SessionInfo


def ask_card(ask: Ask, session: SessionInfo, *, is_cut: bool) -> str:
    card: str = macros("asks.html").card(ask, kind_of(ask), session, is_cut)
    return card


async def send_answer(session: RemoteSession, form: PageAction) -> None:
    """Answer the ask that the card showed. A later host may have another under the same id."""
    incarnation = form.get("incarnation") or "none"
    record = (await session.call(GetAsk(form.get("ask")), incarnation=incarnation)).ask
    if record.status != "open":
        raise Failure("this has already been answered")
    answer = answer_of(record.body.ask, form)
    await session.call(AnswerAsk(record.id, answer), incarnation=incarnation)


def answer_of(ask: Ask, form: PageAction) -> Answer:
    """The answer in a card's form. Its `verdict` and `option` come from the button pressed."""
    verdict, reason = form.get("verdict"), form.get("reason").strip()
    if verdict == "reject":
        return rejection(ask, reason)
    if isinstance(ask, Question):
        return _reply(ask, form)
    if isinstance(ask, Plan) and verdict == "accept":
        return Answer(accept=True)
    for option in ask.options if isinstance(ask, Permission) else ():
        if option.option_id == form.get("option"):
            return Answer(option.option_id, reason=reason if "reject" in option.kind else "")
    raise Failure("choose one of the answers")


def _reply(ask: Question, form: PageAction) -> Answer:
    picks: dict[str, tuple[str, ...] | None] = {}
    texts: dict[str, str] = {}
    for number, item in enumerate(ask.questions):
        if picked := tuple(form.all(f"pick-{number}")):
            picks[item.id] = picked
        if text := form.get(f"text-{number}").strip():
            texts[item.id] = text
        if item.options and not (picked or text):
            raise Failure(f"there is no answer yet to: {item.prompt}")
    return Answer(answers=picks or None, texts=texts or None)

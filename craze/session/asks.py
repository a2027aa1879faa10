"""The session's asks. Each gets an id of ours, and ends exactly once."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from actors import Reply
from craze.agents.interface import AskOpened
from craze.session.answer_text import as_message
from craze.session.answers import answerable, fits
from craze.session.auto_answers import Automatic, rejecting
from craze.session.event_log import EventLog
from craze.system.terminal_text import row_text
from protocol.control.asks import (
    Answer,
    Ask,
    AskBody,
    AskEnd,
    AskRecord,
    AskSummary,
    Permission,
    Plan,
    Question,
    kind_of,
    label_of,
)
from protocol.control.errors import Refusal
from protocol.control.events import (
    AskEndEvent,
    Event,
    Notice,
    NoticeEvent,
    PermissionEvent,
    PlanEvent,
    QuestionEvent,
)
from protocol.frozen import frozen
from protocol.times import Time
from protocol.transcript.clipping import clipped

ENDED_KEPT = 256
_PREFIXES = {"permission": "perm-", "question": "ask-", "plan": "plan-"}


@frozen
class WaitingAsk:
    ask: Ask
    answer: Reply[Answer | None]
    opened_at: Time
    in_turn: bool
    announced: bool = True
    carries_words: Callable[[Answer], bool] = lambda _: False
    rejection_ends_turn: bool = False


class Asks:
    def __init__(self, log: EventLog) -> None:
        self.open: dict[str, WaitingAsk] = {}
        self._log = log
        self._ended: dict[str, AskRecord] = {}
        self._issued = Counter[str]()

    def raise_(self, opened: AskOpened, *, in_turn: bool) -> None:
        """Put the ask to whoever is attached, or attaches later."""
        ask = self._numbered(opened.ask, "")
        self.open[ask.id] = WaitingAsk(
            ask,
            opened.answer,
            self._log.now,
            in_turn,
            carries_words=opened.carries_words,
            rejection_ends_turn=opened.rejection_ends_turn,
        )
        self._log.append(_opening(ask))

    def decide(self, opened: AskOpened, decision: Automatic) -> None:
        """Answer by policy. Questions and plans are still shown, and permissions only recorded."""
        answer = decision.answer
        if isinstance(opened.ask, Permission):
            if decision.refusal:
                self._note_refusal(opened.ask, decision.refusal)
            return self.dismiss(opened, "automatic" if answer else "cancelled", "policy", answer)
        ask = self._numbered(opened.ask, "")
        if isinstance(ask, Question):
            ask = replace(ask, auto=True, answers=answer.answers if answer else None)
        elif isinstance(ask, Plan):
            ask = replace(ask, auto=True, accepted=bool(answer and answer.accept))
        self._log.append(_opening(ask))
        self._end(
            WaitingAsk(ask, opened.answer, self._log.now, False), "automatic", "policy", answer
        )

    def dismiss(
        self, opened: AskOpened, outcome: str, by: str, answer: Answer | None = None
    ) -> None:
        """End an ask that nobody gets to see open."""
        ask = self._numbered(opened.ask, "x")
        self._end(WaitingAsk(ask, opened.answer, self._log.now, False, False), outcome, by, answer)

    def answer(self, ask_id: str, answer: Answer, cause: str) -> str:
        """Returns the answer's words as a message, if the agent's reply has no place for them."""
        if (pending := self.open.get(ask_id)) is None:
            if self._was_issued(ask_id):
                raise Refusal("already_resolved", f"{ask_id} has already been resolved")
            raise _unknown(ask_id)
        if not fits(pending.ask, answer):
            raise Refusal("bad_answer", f"that is no answer to {ask_id}")
        if answer.cancel:
            self._end(pending, "cancelled", "client", None, cause, answer.reason)
        else:
            self._end(pending, "answered", "client", answer, cause, answer.reason)
        is_unsaid = answer.has_words and not pending.carries_words(answer)
        return as_message(pending.ask, answer) if is_unsaid else ""

    def end_all(
        self,
        outcome: str,
        by: str,
        cause: str = "",
        only: Callable[[WaitingAsk], bool] = lambda _: True,
    ) -> None:
        for pending in list(filter(only, self.open.values())):
            self._end(pending, outcome, by, None, cause)

    def reject_permissions(self, why: str) -> None:
        """The limits have tightened, so nobody may allow the requests that are open."""
        for pending in list(self.open.values()):
            if isinstance(pending.ask, Permission):
                self._note_refusal(pending.ask, why)
                answer = rejecting(pending.ask, why).answer
                self._end(pending, "automatic" if answer else "cancelled", "policy", answer)

    def summaries(self) -> tuple[AskSummary, ...]:
        return tuple(
            AskSummary(ask_id, kind_of(pending.ask), label_of(pending.ask), pending.opened_at)
            for ask_id, pending in self.open.items()
        )

    def record(self, ask_id: str) -> AskRecord:
        if ask_id in self.open:
            return _record(self.open[ask_id])
        if ask_id in self._ended:
            return self._ended[ask_id]
        raise _unknown(ask_id)

    def _note_refusal(self, ask: Permission, why: str) -> None:
        self._log.append(NoticeEvent(Notice(f"refused {row_text(ask.tool)}: {why}", "permissions")))

    def _numbered(self, ask: Ask, series: str) -> Ask:
        prefix = _PREFIXES[kind_of(ask)] + series
        self._issued[prefix] += 1
        return replace(answerable(ask), id=f"{prefix}{self._issued[prefix]}")

    def _was_issued(self, ask_id: str) -> bool:
        prefix = ask_id.rstrip("0123456789")
        number = ask_id[len(prefix) :]
        return 0 < len(number) < 20 and number[0] != "0" and int(number) <= self._issued[prefix]

    def _end(
        self,
        pending: WaitingAsk,
        outcome: str,
        by: str,
        answer: Answer | None,
        cause: str = "",
        reason: str = "",
    ) -> None:
        self.open.pop(pending.ask.id, None)
        record = replace(
            _record(pending),
            status="resolved",
            outcome=outcome,
            by=by,
            answer=answer,
            resolved_at=self._log.now,
        )
        self._ended[record.id] = record
        if len(self._ended) > ENDED_KEPT:
            del self._ended[next(iter(self._ended))]
        ending = _ending(record, reason, announced=pending.announced)
        self._log.append(AskEndEvent(ending, cause=cause))
        pending.answer.send(answer)


def _opening(ask: Ask) -> Event:
    if isinstance(ask, Permission):
        return PermissionEvent(ask)
    return QuestionEvent(ask) if isinstance(ask, Question) else PlanEvent(ask)


def _record(pending: WaitingAsk) -> AskRecord:
    shown = clipped(pending.ask)
    body, truncated = AskBody.of(shown), shown != pending.ask
    return AskRecord(
        pending.ask.id, kind_of(pending.ask), "open", body, pending.opened_at, truncated
    )


def _ending(record: AskRecord, reason: str, *, announced: bool) -> AskEnd:
    answer = record.answer or Answer()
    options = record.body.permission.options if record.body.permission and record.answer else ()
    return AskEnd(
        record.id,
        record.kind,
        record.outcome,
        record.by,
        answer.option_id,
        label=next((option.name for option in options if option.option_id == answer.option_id), ""),
        answers=answer.answers or None,
        skip=answer.skip,
        accepted=answer.accept,
        body=None if announced else record.body,
        reason=reason,
        texts=answer.texts or None,
    )


def _unknown(ask_id: str) -> Refusal:
    return Refusal("unknown_ask", f"no ask {ask_id[:64]}")

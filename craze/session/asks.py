"""The permissions, questions and plans that the agent asks about. Each ends exactly once."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from actors import Reply
from craze.agents.interface import AskOpened
from craze.session.answers import answerable, as_message, fits
from craze.session.auto_answers import AutomaticAnswer, rejecting
from craze.session.event_log import EventLog
from craze.system.terminal_text import row_text, spell_escapes
from protocol.control.asks import (
    Answer,
    Ask,
    AskBody,
    AskEnd,
    AskOutcome,
    AskRecord,
    AskSummary,
    EndedBy,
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
    PermissionEvent,
    PlanEvent,
    QuestionEvent,
)
from protocol.frozen import frozen
from protocol.times import Time
from protocol.transcript.clipping import clipped

ENDED_KEPT = 256
_PREFIXES = {"permission": "perm-", "question": "ask-", "plan": "plan-"}
BUDGET_SERIES = "budget-"
BUDGET_ASK = _PREFIXES["question"] + BUDGET_SERIES
"""How the id of craze's own question about a budget begins. No agent's ask has such an id."""


@frozen
class WaitingAsk:
    ask: Ask
    answer: Reply[Answer | None]
    opened_at: Time
    in_turn: bool
    """It ends with the current turn. Those of background work and foreign turns do not."""
    announced: bool = True
    """An event has told the clients that it is open."""
    carries_words: Callable[[Answer], bool] = lambda _: False
    rejection_ends_turn: bool = False


class AskRegistry:
    def __init__(self, log: EventLog) -> None:
        self.open: dict[str, WaitingAsk] = {}
        self._log = log
        self._ended: dict[str, AskRecord] = {}
        self._issued = Counter[str]()

    def open_for_clients(self, opened: AskOpened, *, in_turn: bool, series: str = "") -> str:
        """Put the ask to whoever is attached, or attaches later. Returns its id."""
        ask = _with_nothing_hidden(self._numbered(opened.ask, series))
        self.open[ask.id] = WaitingAsk(
            ask,
            opened.answer,
            self._log.now,
            in_turn,
            carries_words=opened.carries_words,
            rejection_ends_turn=opened.rejection_ends_turn,
        )
        self._log.append(_opened_event(ask))
        return ask.id

    def answer_automatically(self, opened: AskOpened, decision: AutomaticAnswer) -> None:
        """Answer by policy. Questions and plans are still shown, and permissions only recorded."""
        answer = decision.answer
        if isinstance(opened.ask, Permission):
            if decision.refusal:
                self._note_refusal(opened.ask, decision.refusal)
            self.dismiss(opened, "automatic" if answer else "cancelled", "policy", answer)
            return
        ask = self._numbered(opened.ask, "")
        if isinstance(ask, Question):
            ask = replace(ask, auto=True, answers=answer.answers if answer else None)
        elif isinstance(ask, Plan):
            ask = replace(ask, auto=True, accepted=bool(answer and answer.accept))
        self._log.append(_opened_event(ask))
        self._end(
            WaitingAsk(ask, opened.answer, self._log.now, in_turn=False),
            "automatic",
            "policy",
            answer,
        )

    def dismiss(
        self, opened: AskOpened, outcome: AskOutcome, by: EndedBy, answer: Answer | None = None
    ) -> None:
        """End an ask at once, without showing it as open."""
        ask = self._numbered(opened.ask, "x")
        waiting = WaitingAsk(ask, opened.answer, self._log.now, in_turn=False, announced=False)
        self._end(waiting, outcome, by, answer)

    def answer(self, ask_id: str, answer: Answer, cause: str) -> str:
        """End an ask with a client's answer, or raise `Refusal`.

        Returns the answer's words as a message, if the reply to the agent has no room for them.
        """
        if (waiting := self.open.get(ask_id)) is None:
            if self._was_issued(ask_id):
                raise Refusal("already_resolved", f"{ask_id} has already been resolved")
            raise _unknown(ask_id)
        if not fits(waiting.ask, answer):
            raise Refusal("bad_answer", f"that is no answer to {ask_id}")
        if answer.cancel:
            self._end(waiting, "cancelled", "client", None, cause, answer.reason)
        else:
            self._end(waiting, "answered", "client", answer, cause, answer.reason)
        needs_message = answer.has_words and not waiting.carries_words(answer)
        return as_message(waiting.ask, answer) if needs_message else ""

    def end_all(
        self,
        outcome: AskOutcome,
        by: EndedBy,
        cause: str = "",
        only: Callable[[WaitingAsk], bool] = lambda _: True,
    ) -> None:
        for waiting in list(filter(only, self.open.values())):
            self._end(waiting, outcome, by, None, cause)

    def end_those_of_turn(self) -> None:
        self.end_all("turn_ended", "turn", only=lambda ask: ask.in_turn)

    def reject_permissions(self, why: str) -> None:
        """Reject every open permission, because tighter limits let nobody allow them."""
        for waiting in list(self.open.values()):
            if isinstance(waiting.ask, Permission):
                self._note_refusal(waiting.ask, why)
                answer = rejecting(waiting.ask, why).answer
                self._end(waiting, "automatic" if answer else "cancelled", "policy", answer)

    def summaries(self) -> tuple[AskSummary, ...]:
        return tuple(
            AskSummary(ask_id, kind_of(waiting.ask), label_of(waiting.ask), waiting.opened_at)
            for ask_id, waiting in self.open.items()
        )

    def record(self, ask_id: str) -> AskRecord:
        if ask_id in self.open:
            return _record(self.open[ask_id])
        if ask_id in self._ended:
            return self._ended[ask_id]
        raise _unknown(ask_id)

    def _note_refusal(self, ask: Permission, why: str) -> None:
        self._log.add_notice(f"refused {row_text(ask.tool)}: {why}", "permissions")

    def _numbered(self, ask: Ask, series: str) -> Ask:
        """`ask` with its id. Dismissed asks count apart, so the ids that users see have no gaps."""
        prefix = _PREFIXES[kind_of(ask)] + series
        self._issued[prefix] += 1
        return replace(answerable(ask), id=f"{prefix}{self._issued[prefix]}")

    def _was_issued(self, ask_id: str) -> bool:
        prefix = ask_id.rstrip("0123456789")
        number = ask_id[len(prefix) :]
        return 0 < len(number) < 20 and number[0] != "0" and int(number) <= self._issued[prefix]

    def _end(
        self,
        waiting: WaitingAsk,
        outcome: AskOutcome,
        by: EndedBy,
        answer: Answer | None,
        cause: str = "",
        reason: str = "",
    ) -> None:
        self.open.pop(waiting.ask.id, None)
        record = replace(
            _record(waiting),
            status="resolved",
            outcome=outcome,
            by=by,
            answer=answer,
            resolved_at=self._log.now,
        )
        self._ended[record.id] = record
        if len(self._ended) > ENDED_KEPT:
            del self._ended[next(iter(self._ended))]
        ending = _end_of(record, reason, announced=waiting.announced)
        self._log.append(AskEndEvent(ending, cause=cause))
        waiting.answer.send(answer)


def _with_nothing_hidden(ask: Ask) -> Ask:
    """Clients remove escape sequences, so those in what a user approves are spelled out first."""
    if isinstance(ask, Plan):
        return replace(ask, overview=spell_escapes(ask.overview), plan=spell_escapes(ask.plan))
    if not isinstance(ask, Permission):
        return ask
    diffs = tuple(
        replace(
            each,
            path=spell_escapes(each.path),
            old_text=spell_escapes(each.old_text),
            new_text=spell_escapes(each.new_text),
        )
        for each in ask.diffs
    )
    tool, command = spell_escapes(ask.tool), spell_escapes(ask.command)
    return replace(ask, tool=tool, command=command, diffs=diffs)


def _opened_event(ask: Ask) -> Event:
    if isinstance(ask, Permission):
        return PermissionEvent(ask)
    return QuestionEvent(ask) if isinstance(ask, Question) else PlanEvent(ask)


def _record(waiting: WaitingAsk) -> AskRecord:
    shown = clipped(waiting.ask)
    body, truncated = AskBody.of(shown), shown != waiting.ask
    return AskRecord(
        waiting.ask.id, kind_of(waiting.ask), "open", body, waiting.opened_at, truncated
    )


def _end_of(record: AskRecord, reason: str, *, announced: bool) -> AskEnd:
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

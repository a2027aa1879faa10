"""Prompts that were accepted and never ran. They are kept until someone sends or removes them."""

from collections.abc import Sequence
from dataclasses import replace

from craze.agents.interface import TurnEnded
from craze.session import turns
from craze.session.config import SessionConfig
from craze.session.event_log import EventLog
from craze.session.turn_results import ResultStorage
from craze.session.turns import OwnTurn, TurnState
from craze.store.turn_results import RUN_ENDED, StoredPrompts, UnfinishedTurn, UnsentPrompt, dropped
from craze.system.terminal_text import row_text
from protocol.control.events import MetaEvent, QueueEvent, Row
from protocol.control.results import ResultQuery, TurnResult
from protocol.control.settings import Delta, UnsentRow, UnsentSection
from protocol.transcript.shell_context import strip

KEPT = 100
_AHEAD_FAILED = "the turn ahead of it failed"


def send_now_rows(state: TurnState) -> list[Row]:
    """The pending send-now as a row, unless there is none, or the queue still holds it."""
    if (pending := state.send_now) is None or pending.from_row:
        return []
    return [Row("", pending.prompt.text, images=pending.prompt.images, check=pending.check)]


def _never_ran(turn: OwnTurn, ending: TurnEnded) -> list[Row]:
    """The turn's prompt as a row, if `ending` leaves it neither run, nor withdrawn, nor queued."""
    has_run = (
        turn.rounds
        or turn.resumed
        or turn.request
        or (turn.sent and not turns.was_not_taken(ending))
    )
    if has_run or ending.stop_reason == "cancelled" or turns.row_to_put_back(turn, ending):
        return []
    return [turn.row or Row("", turn.prompt.text, images=turn.prompt.images, check=turn.check)]


def with_unsent(prompts: StoredPrompts, lost: Sequence[UnsentPrompt]) -> StoredPrompts:
    """`prompts` with `lost` added, each under a new id. Past the limit, the oldest go."""
    added = (replace(each, id=f"u-{n}") for n, each in enumerate(lost, prompts.issued + 1))
    unsent = (*prompts.unsent, *added)[-KEPT:]
    return replace(prompts, issued=prompts.issued + len(lost), unsent=unsent)


def _is_row_of(turn: UnfinishedTurn, queued: UnsentPrompt) -> bool:
    """Whether a kill left the turn's own row in the queue. A recovery gives rows new ids."""
    is_renamed = bool(turn.prompt.id) and queued.incarnation != turn.incarnation
    return queued.row.text == turn.prompt.text and (queued.row.id == turn.prompt.id or is_renamed)


def _without(prompts: StoredPrompts, gone: Sequence[UnsentPrompt]) -> StoredPrompts:
    unsent = tuple(each for each in prompts.unsent if each not in gone)
    waiting = tuple(each for each in prompts.waiting if each not in gone)
    return replace(prompts, unsent=unsent, waiting=waiting)


class UnsentPrompts:
    def __init__(self, config: SessionConfig, log: EventLog, storage: ResultStorage) -> None:
        self._incarnation, self._log, self._storage = config.info.incarnation, log, storage
        self._is_kept = not config.one_shot
        self._prompts = storage.prompts
        self._waiting: tuple[Row, ...] = ()
        self._is_stale = False

    def restore(self) -> None:
        """Show what earlier runs left. The prompts that a killed host had queued become unsent."""
        lost = self._prompts.waiting
        self._add(lost, replace(self._prompts, waiting=()) if lost else self._prompts)

    def keep(self, rows: Sequence[Row], why: str) -> None:
        """Store the prompts as unsent, and tell the user why."""
        if rows and self._is_kept:
            self._add([self._prompt(row, why) for row in rows], self._prompts)

    def keep_lost_at_turn_end(self, finished: TurnState, events: Sequence[QueueEvent]) -> None:
        """Keep the prompts that the end of a turn has lost. `events` are what the queue did."""
        ending = finished.turn.ending
        assert ending
        self.keep(_never_ran(finished.turn, ending), "the agent could not take it")
        if turns.why_send_now_is_lost(finished, None):
            why = _AHEAD_FAILED if ending.error else "the agent began a turn of its own"
            self.keep(send_now_rows(finished), why)
        self.keep([each.queue for each in events if each.queue_change == "removed"], _AHEAD_FAILED)

    def keep_lost_at_close(self, state: TurnState, queue: Sequence[Row]) -> None:
        """Keep every prompt that will never run because the session closes now."""
        lost: list[Row] = []
        if turn := state.current:
            ending = turn.ending or TurnEnded("closing")
            lost += _never_ran(turn, ending)
            lost += [Row("", text) for text in ending.unused_interjections]
        if rows := [*lost, *send_now_rows(state), *queue]:  # One write, as a kill may follow.
            self._prompts = replace(self._prompts, waiting=())
            self.keep(rows, RUN_ENDED)
        else:
            self.store_waiting(())

    def store_waiting(self, rows: tuple[Row, ...]) -> None:
        """Store the prompts that wait, so that they outlast a host that is killed."""
        if rows != self._waiting or self._is_stale:
            self._waiting = rows
            waiting = tuple(self._prompt(row, RUN_ENDED) for row in rows)
            self._save(replace(self._prompts, waiting=waiting), even_if_same=self._is_stale)
            self._is_stale = False

    def take_back(self, left: UnfinishedTurn) -> tuple[Row, ...]:
        """Remove and return what was queued behind the turn `left`.

        The next `store_waiting` writes this down, so the rows are on disk throughout.
        """
        before, runs = self._prompts, (*left.recovered, left.incarnation)
        taken = [
            each
            for each in (*before.unsent, *before.waiting)
            if each.incarnation in runs and each.why == RUN_ENDED and each.row.text
        ]
        if taken and _is_row_of(left, taken[0]):
            self._save(_without(before, [taken.pop(0)]))  # A later host could not tell it.
        self._prompts, self._is_stale = _without(self._prompts, taken), bool(taken)
        if self._prompts.unsent != before.unsent:
            self._show("")
        return tuple(each.row for each in taken)

    def row(self, unsent_id: str) -> Row | None:
        named = (each.row for each in self._prompts.unsent if each.id == unsent_id)
        return next((row for row in named if row.text), None)

    def remove(self, unsent_id: str, cause: str) -> None:
        rest = tuple(each for each in self._prompts.unsent if each.id != unsent_id)
        self._save(replace(self._prompts, unsent=rest))
        self._show(cause)

    def result(self, query: ResultQuery) -> TurnResult | None:
        return dropped(self._prompts.unsent, query)

    def _prompt(self, row: Row, why: str) -> UnsentPrompt:
        return UnsentPrompt(incarnation=self._incarnation, row=row, why=why)

    def _add(self, lost: Sequence[UnsentPrompt], before: StoredPrompts) -> None:
        self._save(with_unsent(before, lost))
        for each in lost:
            self._log.add_notice(each.line, "unsent")
        if surplus := len(before.unsent) + len(lost) - len(self._prompts.unsent):
            text = f"only {KEPT} unsent prompts are kept: the oldest {surplus} are in the log alone"
            self._log.add_notice(text, "unsent")
        if self._prompts.unsent:
            self._show("")

    def _show(self, cause: str) -> None:
        redact = self._log.redactor.text  # Cutting first could leave half of a key.
        rows = tuple(
            UnsentRow(each.id, row_text(redact(strip(each.row.text))))
            for each in self._prompts.unsent
            if each.row.text
        )
        self._log.append(MetaEvent(Delta(unsent=UnsentSection(rows)), cause=cause))

    def _save(self, prompts: StoredPrompts, *, even_if_same: bool = False) -> None:
        if even_if_same or prompts != self._prompts:
            self._prompts, redacted = prompts, self._log.redactor.within(prompts)
            self._storage.write(lambda store: store.save_prompts(redacted))

"""A session's view of the usage ledger, and the child that writes to it.

The view is the ledger's last answer plus all that the ledger does not have yet. So the session sees
at once that it has crossed a limit itself, and within a poll that other sessions have.
"""

from dataclasses import replace
from functools import reduce
from operator import add

import trio

from actors import Latest, Ref, Started
from craze.errors import Failure
from craze.session.agent_manager import AgentManager
from craze.session.config import SessionConfig
from craze.session.event_log import EventLog
from craze.session.messages import LedgerDue, LedgerRead, SessionMessage
from craze.session.timer import Timer
from craze.store.budget_rules import Allowance, Ledger, LedgerEntry, with_entry

_NOTHING = LedgerEntry()


class LedgerWriter:
    """Writes entries in a thread, and answers each with a `LedgerRead`."""

    def __init__(self, ledger: Ledger, config: SessionConfig, session: Ref[SessionMessage]) -> None:
        self._ledger, self._clock, self._session = ledger, config.clock, session
        self._waiting = Latest[tuple[LedgerEntry, ...]](())
        self._submitted_at = 0.0

    def submit(self, entry: LedgerEntry, ledger: Ledger | None) -> None:
        """`ledger` is the present agent's, which a fallback changes."""
        self._ledger, self._submitted_at = ledger or self._ledger, self._clock()
        self._waiting.publish((*self._waiting.value, entry))

    async def run(self, started: Started[None]) -> None:
        started(None)
        try:
            while await self._waiting.wait_for(bool):
                await self._session.tell(LedgerRead(await self._write()))
        finally:
            if self._waiting.value:
                await self._write()

    async def _write(self) -> tuple[Allowance, ...] | str:
        entry = reduce(add, self._waiting.value)
        self._waiting.publish(())
        try:
            with trio.CancelScope(shield=True):  # What was used is recorded even during a stop.
                allowances = await trio.to_thread.run_sync(self._ledger, entry, self._submitted_at)
        except Failure as failure:
            return str(failure)
        return allowances


class BudgetAccount:
    def __init__(
        self, agent: AgentManager, log: EventLog, writer: LedgerWriter | None, timer: Timer
    ) -> None:
        self._agent, self._log, self._writer, self._timer = agent, log, writer, timer
        self._read = agent.config.allowances
        self._unsent = _NOTHING
        self._sent: LedgerEntry | None = None
        self._working_since: float | None = None
        self._is_due = self._is_timer_set = False
        self._error = ""

    @property
    def has_limits(self) -> bool:
        return bool(self._read)

    @property
    def allowances(self) -> list[Allowance]:
        if not self._read:
            return []
        unknown = self._unsent + (self._sent or _NOTHING)
        # Only the ledger knows how much of this time other sessions have counted already.
        return with_entry(self._read, unknown if self._error else replace(unknown, seconds=0))

    def add(self, entry: LedgerEntry) -> None:
        if entry != _NOTHING:
            self._unsent += entry
            self._is_due = True

    def ask_for_reading(self) -> None:
        if self._sent is None:
            self._is_due = True

    def advance(self, *, is_working: bool, is_in_turn: bool) -> None:
        """Run or stop the clock, write what is due, and poll for as long as a turn lasts."""
        if self._writer is None:
            return
        if is_working != (self._working_since is not None):
            self._count_time(goes_on=is_working)
            if self.has_limits and not is_working:
                self._is_due = True
        if self._is_due and self._sent is None:
            self._count_time(goes_on=is_working)
            self._sent, self._unsent, self._is_due = self._unsent, _NOTHING, False
            self._writer.submit(self._sent, self._agent.config.ledger)
        if is_in_turn and not self._is_timer_set:
            self._timer.set(_poll_seconds(self._read), LedgerDue())
            self._is_timer_set = True

    def on_due(self) -> None:
        self._is_due, self._is_timer_set = True, False

    def on_read(self, outcome: tuple[Allowance, ...] | str) -> None:
        sent, self._sent = self._sent or _NOTHING, None
        if not isinstance(outcome, str):
            if len(outcome) != len(self._read):  # New limits need a new pace.
                self._is_timer_set = False
            self._read, self._error = outcome, ""
            return
        if not self._error:
            self._log.add_notice(f"usage is not recorded: {outcome}", "budget")
        self._unsent, self._error = sent + self._unsent, outcome

    def close(self) -> None:
        self._count_time(goes_on=False)
        writer, self._writer = self._writer, None
        if writer and (self.has_limits or replace(self._unsent, seconds=0) != _NOTHING):
            writer.submit(self._unsent, self._agent.config.ledger)

    def _count_time(self, *, goes_on: bool) -> None:
        now = trio.current_time()
        if self._working_since is not None:
            self._unsent += LedgerEntry(seconds=now - self._working_since)
        self._working_since = now if goes_on else None


def _poll_seconds(allowances: tuple[Allowance, ...]) -> float:
    """How often a turn reads the ledger. Time is used up even while the agent reports nothing."""
    if any(each.measure == "time" for each in allowances):
        return 1
    return 3 if allowances else 30

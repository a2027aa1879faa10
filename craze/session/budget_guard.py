"""Holds a session to its budgets: it stops the turn at a limit, and asks a person.

`advance` runs after every message, and takes the step that the turn and the allowances call for:

    the turn        within the budgets                 at a limit
    --------------  ---------------------------------  ---------------------------------------
    waiting         sent, once the ledger is re-read   held, with the ask open
    with the agent  goes on                            interrupted, and paused when it stops
    paused          the agent is told to go on         held, with the ask open

So a held turn goes on however room was made: by the answer here, by one in another session, by a
change of the config, or by midnight. A turn that the agent finishes before it stops is not held.
"""

from dataclasses import replace
from typing import assert_never

from actors import Reply
from craze.agents.interface import AskOpened, TurnEnded
from craze.session.agent_calls import Interrupt
from craze.session.agent_manager import AgentManager
from craze.session.asks import BUDGET_SERIES, AskRegistry
from craze.session.budget_account import BudgetAccount
from craze.session.config import SessionConfig
from craze.session.event_log import EventLog
from craze.session.messages import BudgetStopOverdue, LedgerDue, LedgerRead
from craze.session.timer import Timer
from craze.session.turn_runner import CANCEL_SECONDS, TurnRunner
from craze.session.usage_tally import UsageTally
from craze.store.budget_rules import (
    TODAY,
    Allowance,
    LedgerEntry,
    Measure,
    amount_text,
    budget_name,
    parse_amount,
)
from protocol.control.asks import Answer, Question, QuestionItem, QuestionOption
from protocol.control.errors import Refusal
from protocol.control.events import Err, Event, MetaEvent, ToolEvent
from protocol.control.tools import RUNNING_STATUSES

GO_ON = "You were interrupted at a spending limit, which has been lifted. Go on with your task."
_ITEM, _STOP, _MORE = "budget", "stop", "more"


class BudgetGuard:
    def __init__(
        self,
        config: SessionConfig,
        log: EventLog,
        agent: AgentManager,
        asks: AskRegistry,
        turns: TurnRunner,
        account: BudgetAccount,
        stop_timer: Timer,
    ) -> None:
        self.account = account
        self.holds_turn = False
        """The turn is paused for a limit, so it outlives its agent."""
        self._config, self._log, self._agent, self._asks = config, log, agent, asks
        self._turns, self._stop_timer = turns, stop_timer
        self._tally = UsageTally()
        self._tallied_turn: str | None = None
        self._uncounted: set[Measure] = set()
        """The measures that the agent does not report, and that a person has let it go without."""
        self._is_read = False
        """The ledger has been read since the turn began to wait."""
        self._stopping: str | None = None
        self._stop_count = 0
        self._asked: tuple[str, Allowance] | None = None
        turns.is_held_for_budget = account.has_limits

    @property
    def is_stopping(self) -> bool:
        return self._stopping is not None

    def require_room(self) -> None:
        if reached := self._reached():
            raise Refusal("not_accepting", self._why(reached))

    # What the agent does.

    def on_event(self, event: Event) -> None:
        if isinstance(event, ToolEvent) and event.tool.status not in RUNNING_STATUSES:
            self._tally.begin_request()
        if not (isinstance(event, MetaEvent) and event.state and (usage := event.state.usage)):
            return
        if not self._agent.is_ready and not self._agent.is_ending:
            self._tally.start_from(usage)
            return
        if (turn := self._turns.state.active_turn) != self._tallied_turn:
            self._tallied_turn = turn
            self._tally.begin_turn()
        before = self._reached()
        self.account.add(self._tally.add(usage, in_turn=turn is not None))
        if not before and (reached := self._reached()):
            self._log.add_notice(self._why(reached), "budget")

    def pauses(self, ending: TurnEnded) -> bool:
        """Take the end of the agent's turn. Returns whether that only paused the session's."""
        state, was_stopping, self._stopping = self._turns.state, self.is_stopping, None
        is_command = state.current is None or state.turn.prompt.text.startswith("/")
        if ending.stop_reason == "end_turn" and not is_command:
            self._tally.end_turn()
        if was_stopping and ending.stop_reason == "cancelled" and not state.cancelling:
            self._pause(ending.unused_interjections)
            return True
        return False

    def on_agent_exit(self) -> None:
        unreported, self._tally = self._tally.unreported, UsageTally()
        self._tally.unreported, self._stopping = unreported, None

    # What the timers, the ledger and a person say.

    def handle(self, message: BudgetStopOverdue | LedgerDue | LedgerRead) -> None:
        match message:
            case BudgetStopOverdue(number):
                if self.is_stopping and number == self._stop_count:
                    self._pause()
                    self._agent.end_run()
            case LedgerDue():
                self.account.on_due()
            case LedgerRead(outcome):
                self.account.on_read(outcome)
                self._is_read = True
            case _:
                assert_never(message)

    def is_own(self, ask_id: str) -> bool:
        return self._asked is not None and self._asked[0] == ask_id and ask_id in self._asks.open

    async def answer(self, answer: Answer, cause: str) -> None:
        """Answer the open ask. Only `more` or a typed limit lets the turn go on."""
        assert self._asked
        ask_id, asked = self._asked
        same = (asked.owner, asked.measure)
        now = next((a for a in self.account.allowances if (a.owner, a.measure) == same), asked)
        picks = (answer.answers or {}).get(_ITEM) or ()
        typed = "" if _STOP in picks else (answer.texts or {}).get(_ITEM, "")
        limit = _typed_limit(now, typed) if typed else max(now.used, now.limit) + now.given
        why = self._why(now)
        self._asks.answer(ask_id, answer, cause)
        if not (typed or picks == (_MORE,)):
            await self._fail_turn(why)
        elif now.is_used_up or typed:
            self.account.add(LedgerEntry(raised=(replace(now, limit=limit),)))
        else:
            self._uncounted.add(now.measure)

    # The steps.

    async def advance(self, *, has_subagents: bool) -> None:
        if self._turns.state.phase == "open" and (self.account.has_limits or self._is_engaged):
            await self._take_step(has_subagents)

    def keep_time(self, *, has_subagents: bool) -> None:
        """Time counts while the agent or a check works, and not while a person is asked."""
        state = self._turns.state
        is_busy = state.step in ("with_agent", "checking") or state.foreign is not None
        self.account.advance(
            is_working=(is_busy or has_subagents) and not self._asks.open,
            is_in_turn=state.active_turn is not None or has_subagents,
        )

    @property
    def _is_engaged(self) -> bool:
        """Whether something is left to undo, though the last limit may have gone."""
        return self._turns.is_held_for_budget or self.holds_turn or self.is_stopping

    async def _take_step(self, has_subagents: bool) -> None:
        state, reached = self._turns.state, self._reached()
        at_work = state.turn.id if state.step == "with_agent" else state.foreign
        is_waiting = state.step == "waiting" and not state.turn.begins_with_check
        if not is_waiting:
            self._is_read = False
        elif not self._is_read:
            self.account.ask_for_reading()
        if at_work is None:
            self._stopping = None
        self.holds_turn = state.step == "paused" and (self.holds_turn or reached is not None)
        # Between turns it is held as well, since a prompt is sent in the step that begins its turn.
        may_send = self._is_read or state.step == "paused" or not self.account.has_limits
        self._turns.is_held_for_budget = reached is not None or not may_send

        if reached and at_work is not None:
            self._interrupt(at_work)
        elif reached and has_subagents:  # Those in the background go on spending without a turn.
            self._agent.end_run()
        if reached and (self._is_read or self.holds_turn):
            await self._ask(reached)
            return
        self._withdraw_ask()
        if self.holds_turn:
            self._agent.ensure_running()
            if self._agent.takes_work:
                self._turns.resume_turn(GO_ON)
                self.holds_turn = False

    def _reached(self) -> Allowance | None:
        """The first limit that is used up, or that cannot be kept since its use is unknown."""
        unknown = self._tally.unreported - self._uncounted
        for each in self.account.allowances:
            if each.is_used_up or (each.measure in unknown and each.owner != TODAY):
                return each
        return None

    def _interrupt(self, turn: str) -> None:
        if self._stopping != turn and not self._turns.state.cancelling:
            self._stopping, self._stop_count = turn, self._stop_count + 1
            self._asks.end_all("cancelled", "cancel", only=lambda ask: not self.is_own(ask.ask.id))
            self._agent.tell(Interrupt())
            self._stop_timer.set(CANCEL_SECONDS, BudgetStopOverdue(self._stop_count))

    def _pause(self, unused_interjections: tuple[str, ...] = ()) -> None:
        if self._turns.state.step == "with_agent":
            self._turns.pause_turn(unused_interjections)
            self.holds_turn = True

    async def _ask(self, reached: Allowance) -> None:
        if self._config.one_shot:  # Nobody can answer.
            await self._fail_turn(self._why(reached))
            return
        if self._asked and self.is_own(self._asked[0]):
            if replace(self._asked[1], used=reached.used) == reached:
                return
            self._withdraw_ask()
        opened = AskOpened(_question(reached, self._why(reached)), Reply())
        ask_id = self._asks.open_for_clients(opened, in_turn=True, series=BUDGET_SERIES)
        self._asked = ask_id, reached

    def _withdraw_ask(self) -> None:
        self._asks.end_all("cancelled", "call", only=lambda ask: self.is_own(ask.ask.id))

    async def _fail_turn(self, why: str) -> None:
        self.holds_turn = False
        await self._turns.end_turn(TurnEnded(error=Err(why, "budget")))

    def _why(self, reached: Allowance) -> str:
        is_own = reached.owner == self._config.info.session_id
        name = "the session's budget" if is_own else budget_name(reached.owner)
        if not reached.is_used_up:
            return f"the agent reports no {reached.measure}, so {name} cannot be kept"
        if not reached.limit:
            return f"{name} allows nothing: see max_daily_{reached.measure} in config.toml"
        used, limit = (amount_text(reached.measure, each) for each in (reached.used, reached.limit))
        return f"{name} of {limit} is used up ({used})"


def _question(reached: Allowance, why: str) -> Question:
    """Stopping is the first option, which is the one that a careless answer picks."""
    options = [QuestionOption(_STOP, "Stop")]
    if not reached.is_used_up:
        options.append(QuestionOption(_MORE, f"Go on without counting its {reached.measure}"))
    elif reached.given:
        more = amount_text(reached.measure, reached.given)
        options.append(QuestionOption(_MORE, f"Allow {more} more", "you can also type a new limit"))
    prompt = f"{why[0].upper()}{why[1:]}. Go on?"
    return Question(title="Budget", questions=(QuestionItem(_ITEM, prompt, tuple(options)),))


def _typed_limit(allowance: Allowance, text: str) -> float:
    try:
        limit = parse_amount(allowance.measure, text)
    except ValueError as error:
        raise Refusal("bad_answer", f"the new limit {error}") from None
    if limit <= allowance.used:
        used = amount_text(allowance.measure, allowance.used)
        raise Refusal("bad_answer", f"the new limit must be more than what is used, {used}")
    return limit

"""Carries out the transitions of `turns.py` on the log, the queue, the agent and the checks.

The methods stand in the order of a turn: the prompt, what can reach a running turn, and its end.
"""

from collections.abc import Callable
from dataclasses import replace

import trio

from actors import Ref, Reply
from craze.agents.interface import AgentPrompt, TurnEnded
from craze.session import agent_calls, turns
from craze.session.agent_manager import AgentManager
from craze.session.asks import AskRegistry
from craze.session.check_rules import CheckDecision, judge
from craze.session.check_runner import CheckRunner
from craze.session.checkpoints import Checkpoints
from craze.session.config import SessionConfig
from craze.session.event_log import EventLog
from craze.session.messages import CancelOverdue, FilesRecorded
from craze.session.queue import ChangeQueue, Enqueue, QueueOp, TakeRow
from craze.session.queue_rules import AtTurnEnd, unknown_row
from craze.session.timer import Timer
from craze.session.unsent import UnsentPrompts, send_now_rows
from craze.store.journal_lines import PromptEndNote, PromptNote
from craze.system.units import counted
from craze.workspace.checkpoints.interface import UNRECORDED, CheckpointResult
from protocol.control.commands import AddCheck, Cancel, CancelResult, Prompt, PromptResult
from protocol.control.errors import Refusal
from protocol.control.events import Err, ForeignTurnEvent, Notice, NoticeEvent, Row, TurnOrigin
from protocol.control.workspace import Checked

CANCEL_SECONDS = 10
"""How long an agent may take to stop a cancelled turn, before it is ended."""
CANCELLED = TurnEnded("cancelled")
_OVERDUE = Notice(
    f"the agent had not stopped {CANCEL_SECONDS} s after the cancel, and was ended; "
    "the next prompt loads the session again",
    "cancel_overdue",
)


class TurnRunner:
    def __init__(
        self,
        config: SessionConfig,
        log: EventLog,
        queue: Ref[ChangeQueue],
        agent: AgentManager,
        asks: AskRegistry,
        checkpoints: Checkpoints,
        checks: CheckRunner,
        unsent: UnsentPrompts,
        cancel_timer: Timer,
    ) -> None:
        self.state = turns.TurnState()
        self.is_held_for_budget = False
        """While this is set, the agent is given no prompt."""
        self._config, self._log, self._queue, self._agent = config, log, queue, agent
        self._asks, self._checkpoints, self._checks = asks, checkpoints, checks
        self._unsent, self._cancel_timer = unsent, cancel_timer
        self._sent_at: float | None = None
        """When the agent got the prompt that it is working on."""
        self.limit_in_force: Callable[[], Err | None] = lambda: None
        """Says whether a prompt would only meet a usage limit. `UsageLimitGuard` sets it."""

    @property
    def seconds_with_agent(self) -> float:
        return 0 if self._sent_at is None else trio.current_time() - self._sent_at

    def finish_start(self, error: str | None) -> None:
        self.state = turns.finish_start(self.state, error)

    # The prompt.

    async def prompt(self, reply: Reply[PromptResult], call: Prompt, cause: str) -> None:
        """Start a turn, queue the prompt, cancel the running turn for it, or interject."""
        admission = turns.admit_prompt(
            self.state, call.mode, can_interject=self._agent.can_interject
        )
        if unsent := self._unsent.row(call.from_row):
            again = Prompt(call.mode, unsent.text, images=unsent.images, check=unsent.check)
            await self.prompt(reply, again, cause)
            self._unsent.remove(call.from_row, cause)
            return
        if call.check:
            self._checks.admit(call.check)
        row = self._queued_row(call.from_row) if call.from_row else None
        prompt = AgentPrompt(row.text, row.images) if row else AgentPrompt(call.text, call.images)
        if not prompt.text.strip():
            raise Refusal("bad_request", "the prompt is empty")

        match admission:
            case "start":
                if row:
                    await self.change_queue(TakeRow(row.id), cause)
                origin: TurnOrigin = "send_now" if call.mode == "send_now" else "submit"
                self._apply(turns.begin(self.state, prompt, origin, cause, row, call.check))
                started = PromptResult(self.state.turn.id, prompt.text)
                await self.send_prompt()
                reply.send(started)
            case "queue":
                if row is None:
                    op = Enqueue(prompt.text, prompt.images, call.check)
                    (row,) = await self.change_queue(op, cause)
                reply.send(PromptResult(queued=row))
            case "send_now":
                turn_id = self.state.turn.id
                pending = turns.PendingSendNow(prompt, call.from_row, turn_id, cause, call.check)
                self._apply(turns.arm(self.state, pending))
                await self._interrupt(agent_calls.CancelForSendNow(pending), cause)
                reply.send(PromptResult(armed=True))
            case "interject":
                self._interject(agent_calls.SendInterjection(prompt.text, reply))

    async def resume(
        self, rest: turns.ResumedTurn | None, queued: tuple[Row, ...], cause: str
    ) -> None:
        """Go on with an earlier host's turn, and then with its queue."""
        is_free = rest is None and self.state.active_turn is None
        rows = await self.change_queue(AtTurnEnd(restored=queued, take_head=is_free), cause)
        if queued:
            text = f"back in the queue: {counted(len(queued), 'prompt')} that had not been sent"
            self._log.add_notice(text, "unsent")
        if rest:
            self._apply(turns.begin_resumed(self.state, rest, cause))
        elif is_free:
            self._apply(turns.start_next(self.state, rows[-1] if rows else None))

    def hold_if_limited(self) -> None:
        """Hold a turn that is about to be sent, if its account is known to be at a usage limit."""
        if self.state.step == "waiting":
            turn = self.state.turn
            if not (turn.limit or turn.tries_anyway or turn.begins_with_check):
                self.state = turns.with_limit(self.state, self.limit_in_force())

    def release_from_limit(self, *, tries_anyway: bool = False) -> None:
        self.state = turns.release(self.state, tries_anyway=tries_anyway)

    async def send_prompt(self) -> None:
        """Send the prompt of a waiting turn, unless something holds it back.

        That may be its checkpoint, an agent that has to start again, a change of limits, a usage
        limit, or a foreign turn. Each ends with a message, after which the loop calls this again.
        """
        self.hold_if_limited()
        is_recorded = self._checkpoints.follow(self.state)
        if self.state.step != "waiting" or self.state.turn.limit:
            return
        if is_recorded and self.state.turn.names_files:
            self.state = turns.name_files(self.state, self._checkpoints.earlier_files)
        turn = self.state.turn
        if turn.begins_with_check:  # It needs no agent, but is recorded like any other turn.
            if is_recorded:
                self._mark_sent()
                await self.end_turn(TurnEnded("end_turn"))
            return
        if self.is_held_for_budget or (turn.has_later_prompt and self.state.foreign is not None):
            return
        self._agent.ensure_running()
        if is_recorded and self._agent.takes_work:
            self._mark_sent()
            prompt = self._agent.with_briefing(self._checkpoints.with_note(turn.prompt))
            self._agent.has_history, self._sent_at = True, trio.current_time()
            text = self._config.redactor.text(turn.prompt.text)
            self._log.add_note(PromptNote(attempt=self.state.count, text=text))
            self._tell_prompt(prompt)

    def _mark_sent(self) -> None:
        self.state = turns.mark_sent(self.state)
        if check := self.state.turn.check:
            self._checks.remember_scripts(self.state.turn.id, check)

    def _tell_prompt(self, prompt: AgentPrompt) -> None:
        text, *images = map(self.let_in_attachments, (prompt.text, *prompt.images))
        self._agent.tell(agent_calls.SendPrompt(replace(prompt, text=text, images=tuple(images))))

    def let_in_attachments(self, text: str) -> str:
        """Let the sandbox, if any, read the attachments in `text`. Returns the agent's text."""
        sandbox = self._agent.config.launch.sandbox
        return sandbox.let_in_attachments(text) if sandbox else text

    # What can reach a running turn.

    async def add_check(self, call: AddCheck, cause: str) -> None:
        turns.require_open(self.state)
        self._checks.admit(call.check)
        if call.row_id:
            await self.change_queue(call, cause)
        else:
            self.state = turns.add_check(self.state, call.turn_id, call.check)
            self._checks.remember_scripts(call.turn_id, call.check)

    async def send_answer_text(self, text: str, cause: str, *, turn_is_over: bool) -> None:
        """Give the agent the words of an answer: in this turn if it can take them, or else next."""
        goes_on = self.state.step in ("waiting", "with_agent", "paused") and not turn_is_over
        if goes_on and self._agent.can_interject:
            self.state = turns.offer_answer_text(self.state, text)
            self._interject(agent_calls.SendAnswerText(text))
        else:
            await self._drain_queue(cause, put_first=(text,))

    def finish_answer_text(self, call: agent_calls.SendAnswerText, failed: Refusal | None) -> None:
        if not failed:
            self.state = turns.answer_text_taken(self.state, call.text)

    def on_agent_response(self) -> None:
        self.state = turns.agent_responded(self.state)

    async def on_foreign_turn(self, event: ForeignTurnEvent) -> None:
        self._log.append(event)
        self.state = turns.follow_foreign(self.state, event.foreign_turn)
        if self.state.active_turn is None:
            await self._drain_queue("")

    def pause_turn(self, unused_interjections: tuple[str, ...] = ()) -> None:
        self._asks.end_those_of_turn()
        self.state = turns.pause(self.state, unused_interjections)

    def forget_delivery(self) -> None:
        self.state = turns.forget_delivery(self.state)

    def resume_turn(self, text: str) -> None:
        """Tell the agent to go on with the turn, if it is paused."""
        if self.state.step == "paused" and not self.is_held_for_budget:
            self.state, prompt = turns.resume(self.state, text)
            self._tell_prompt(prompt)

    def _interject(self, call: agent_calls.SendInterjection | agent_calls.SendAnswerText) -> None:
        text = self._config.redactor.text(call.text)
        self._log.add_note(PromptNote(attempt=self.state.count, text=text, kind="interject"))
        self._agent.tell(replace(call, text=self.let_in_attachments(call.text)))

    # Cancels.

    async def cancel(self, reply: Reply[CancelResult], call: Cancel, cause: str) -> None:
        turns.admit_cancel(self.state, call.turn_id, asks_open=bool(self._asks.open))
        cancel = agent_calls.CancelTurn(self.state.current.id if self.state.current else "", reply)
        if not await self._interrupt(cancel, cause):
            self.finish_cancel(cancel, None)

    def finish_cancel(self, call: agent_calls.CancelTurn, failed: Refusal | None) -> None:
        is_running = bool(call.turn) and self.state.active_turn == call.turn
        if failed and is_running:
            result = CancelResult("unknown", call.turn, reported=self.state.send_now is not None)
            self._give_up_send_now(failed)
            call.reply.refuse(Refusal(failed.reason, str(failed), result=result))
        else:
            call.reply.send(
                CancelResult("requested" if is_running else "settled", call.turn, False)
            )

    def finish_send_now_cancel(
        self, call: agent_calls.CancelForSendNow, failed: Refusal | None
    ) -> None:
        if failed and self.state.send_now is call.send_now:
            self._give_up_send_now(failed)

    def withdraw_send_now(self, cause: str) -> None:
        if self.state.send_now is None:
            raise Refusal("not_accepting", "no prompt is waiting to be sent now")
        self._apply(turns.disarm(self.state, "withdrawn", cause=cause))

    async def end_at_plan(self, *, as_completed: bool) -> None:
        """Stop a turn whose plan nobody can accept. It ends as completed, or else as cancelled."""
        if as_completed:
            self.state = turns.end_at_plan(self.state)
        await self._interrupt(agent_calls.Interrupt(), "")

    def on_cancel_overdue(self, turn_id: str) -> None:
        if self.state.cancelling and self.state.active_turn == turn_id:
            self._log.append(NoticeEvent(_OVERDUE))
            self._agent.end_run()

    async def _interrupt(self, call: agent_calls.CancelCall, cause: str) -> bool:
        """End the open asks, the check and the active turn. Returns whether `call` was sent."""
        self._asks.end_all("cancelled", "cancel", cause)
        self._checks.cancel()
        self.state, turn_to_stop = turns.request_cancel(self.state)
        if turn_to_stop is not None:
            self._agent.tell(call)
            self._cancel_timer.set(CANCEL_SECONDS, CancelOverdue(turn_to_stop))
        elif self.state.step in ("waiting", "paused"):  # The agent has nothing to stop.
            await self.end_turn(CANCELLED)
        return turn_to_stop is not None

    def _give_up_send_now(self, failed: Refusal) -> None:
        self._unsent.keep(send_now_rows(self.state), "the turn could not be cancelled")
        self._apply(turns.disarm(self.state, "cancel_failed", detail=str(failed)))

    # The end: record the files, run the check, and settle.

    async def end_turn(self, ending: TurnEnded) -> None:
        if self.state.step in ("idle", "finished", "checking"):
            return
        self._asks.end_those_of_turn()
        if held := turns.hold_retry(self.state, ending):
            self._journal_end(ending)
            self.state = held
            return
        self.state = turns.finish(self.state, ending)
        if self.state.turn.sent and self._checkpoints.are_kept:
            self._checkpoints.follow(self.state)  # `on_files_recorded` goes on from here.
        else:
            await self._check_or_settle(UNRECORDED)

    async def on_files_recorded(self, message: FilesRecorded) -> None:
        self._checkpoints.on_files_recorded(message)
        if self.state.step == "finished":
            await self._check_or_settle(message.recorded)

    async def _check_or_settle(self, recorded: CheckpointResult) -> None:
        self.state = turns.add_recorded(self.state, recorded)
        turn = self.state.turn
        assert turn.ending
        self._journal_end(turn.ending)
        if turn.ending.limit:
            self.state = turns.hold_for_limit(self.state)
        elif turn.check and turns.is_check_due(self.state):
            self._apply(turns.start_check(self.state, turn.check))
            await self._checks.start(turn.check)  # `on_check_ended` goes on from here.
        else:
            await self._settle()

    async def on_check_ended(self, outcome: Checked | str) -> None:
        if self.state.phase == "closed":
            return
        if turns.is_check_due(self.state):  # It is not, if the turn was cancelled meanwhile.
            decision = self._config.redactor.within(self._judge(outcome))
            self._apply(turns.finish_check(self.state, decision))
        if self.state.step != "waiting":
            await self._settle()

    def _judge(self, outcome: Checked | str) -> CheckDecision:
        turn = self.state.turn
        assert turn.check
        assert turn.report
        if isinstance(outcome, str):
            return CheckDecision(turn.report, error=outcome)
        changed = self._checks.changed_scripts(turn.check, turn.recorded.files or ())
        return judge(turn.check, turn.report, outcome, changed)

    async def _settle(self) -> None:
        """Ask the queue once, and log the turn's end and the next one's start in the same batch."""
        finished = self.state
        change = turns.queue_change_at_end(finished, one_shot=self._config.one_shot)
        events = await self._queue.ask(ChangeQueue, change, self._log.now)
        growth = sum(1 if event.queue_change == "queued" else -1 for event in events)
        self._apply(turns.settle(finished, events, len(self._log.model.queue) + growth))
        self._unsent.keep_lost_at_turn_end(finished, events)

    def close(self) -> None:
        before = self.state
        self._checks.cancel()
        self._journal_end(TurnEnded("closing"))
        self._apply(turns.close(before))
        if before.phase == "open":
            self._unsent.keep_lost_at_close(before, self._log.model.queue)

    def _journal_end(self, ending: TurnEnded) -> None:
        """Note the end of the prompt that the agent had, if any, and have the journal synced."""
        if self._sent_at is None:
            return
        error = ending.error or Err("", "")
        note = PromptEndNote(
            attempt=self.state.count,
            stop_reason=ending.stop_reason,
            err_class=error.error_class,
            err_message=error.message,
            duration_ms=round((trio.current_time() - self._sent_at) * 1000),
        )
        self._config.journal.write_note(note)
        self._config.sync_journal()
        self._sent_at = None

    # The queue and the log.

    async def change_queue(self, op: QueueOp, cause: str) -> tuple[Row, ...]:
        """Have the queue do `op`, log what it did, and return the rows that it touched."""
        events = await self._queue.ask(ChangeQueue, op, self._log.now)
        self._log.append(*(replace(event, cause=cause) for event in events))
        return tuple(event.queue for event in events)

    async def _drain_queue(self, cause: str, put_first: tuple[str, ...] = ()) -> None:
        """Put texts at the head of the queue, and begin the next turn if none is active."""
        is_free = self.state.active_turn is None and self.state.phase == "open"
        op = AtTurnEnd(unused_interjections=put_first, take_head=is_free)
        rows = await self.change_queue(op, cause)
        if is_free:
            self._apply(turns.start_next(self.state, rows[-1] if rows else None))

    def _queued_row(self, row_id: str) -> Row:
        for row in self._log.model.queue:
            if row.id == row_id:
                return row
        raise unknown_row(row_id)

    def _apply(self, transition: turns.Transition) -> None:
        self.state, events = transition
        self._log.append(*events)

"""Carries out the turn state machine's decisions: on the queue, the log and the agent."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import trio

from actors import Ref, Reply
from craze.agents.interface import Agent, AgentPrompt, TurnEnded
from craze.session import turns
from craze.session.agent_manager import AgentManager
from craze.session.agent_run import AgentRun
from craze.session.asks import Asks
from craze.session.checker import Checker
from craze.session.checkpoint_results import Checkpoints
from craze.session.checks import CheckDecision, judge
from craze.session.config import SessionConfig
from craze.session.event_log import EventLog
from craze.session.messages import AgentCall, CheckEnded, FilesRecorded, answer_with
from craze.session.queue import ChangeQueue, Enqueue, QueueOrder, Take
from craze.session.queue_rules import Settlement, unknown_row
from craze.session.unsent import Unsent
from craze.store.journal_lines import PromptEndNote, PromptNote
from craze.store.turn_results import RUN_ENDED
from craze.workspace.checkpoints.interface import UNRECORDED, CheckpointResult
from protocol.control.commands import AddCheck, Cancel, CancelResult, Prompt, PromptResult
from protocol.control.errors import Refusal
from protocol.control.events import Err, ForeignTurnEvent, QueueEvent, Row

SEND_NOW_SECONDS = 2
CANCELLED = TurnEnded("cancelled")
_AHEAD_FAILED = "the turn ahead of it failed"


class TurnRunner:
    def __init__(
        self,
        plan: SessionConfig,
        log: EventLog,
        queue: Ref[ChangeQueue],
        agent: AgentManager,
        asks: Asks,
        checkpoints: Checkpoints,
        checker: Checker,
        unsent: Unsent,
        watch_cancel: Callable[[str], None],
    ) -> None:
        self.state = turns.TurnState()
        self._plan, self._log, self._queue, self._agent, self._asks = plan, log, queue, agent, asks
        self._checkpoints, self._watch_cancel = checkpoints, watch_cancel
        self._checker, self._unsent = checker, unsent
        self._sent_at: float | None = None
        """When the agent got the prompt that it is working on."""

    def enter(self, phase: turns.Phase, error: str = "") -> None:
        self.state = replace(self.state, phase=phase, error=error)

    async def change_queue(self, order: QueueOrder, cause: str) -> tuple[Row, ...]:
        """Log what `order` does, and return the rows that it touched."""
        events = await self._ask_queue(order)
        self._log.append(*(replace(event, cause=cause) for event in events))
        return tuple(event.queue for event in events)

    async def prompt(self, reply: Reply[PromptResult], call: Prompt, cause: str) -> None:
        ready = self._agent.latest
        admission = turns.admit_prompt(
            self.state, call.mode, can_interject=bool(ready and ready.capabilities.interject)
        )
        if unsent := self._unsent.row(call.from_row):
            again = Prompt(call.mode, unsent.text, images=unsent.images, check=unsent.check)
            await self.prompt(reply, again, cause)
            self._unsent.remove(call.from_row, cause)
            return
        if call.check:
            self._checker.admit(call.check)
        row = self._queued(call.from_row) if call.from_row else None
        prompt = AgentPrompt(row.text, row.images) if row else AgentPrompt(call.text, call.images)
        if not prompt.text.strip():
            raise Refusal("bad_request", "the prompt is empty")
        match admission:
            case "start":
                if row:
                    await self.change_queue(Take(row.id), cause)
                origin = "send_now" if call.mode == "send_now" else "submit"
                self._take(turns.begin(self.state, prompt, origin, cause, row, call.check))
                reply.send(PromptResult(self.state.holder or "", prompt.text))
            case "queue":
                order = Enqueue(prompt.text, prompt.images, call.check)
                row = row or (await self.change_queue(order, cause))[0]
                reply.send(PromptResult(queued=row))
            case "arm":
                armed = turns.PendingSendNow(
                    prompt, call.from_row, self.state.holder or "", cause, call.check
                )
                self._take(turns.arm(self.state, armed))
                await self.interrupt(cause, partial(self._after_arming, armed), SEND_NOW_SECONDS)
                reply.send(PromptResult(armed=True))
            case "interject":
                self._interject(
                    prompt.text, lambda failed: answer_with(reply, failed or PromptResult())
                )

    async def add_check(self, call: AddCheck, cause: str) -> None:
        turns.require_open(self.state)
        self._checker.admit(call.check)
        if call.row_id:
            await self.change_queue(call, cause)
        else:
            self.state = turns.add_check(self.state, call.turn_id, call.check)
            self._checker.remember_scripts(call.turn_id, call.check)

    async def pass_on(self, text: str, cause: str, *, turn_is_over: bool) -> None:
        """Give the agent an answer's words: in this turn if it can take them, else next."""

        def note(failed: Refusal | None) -> None:
            if failed is None:
                self.state = turns.words_taken(self.state, text)

        ready, current = self._agent.latest, self.state.current
        goes_on = current is not None and not (current.ending or turn_is_over)
        if goes_on and ready and ready.capabilities.interject:
            self.state = turns.offer_words(self.state, text)
            self._interject(text, note)
            return
        is_free = self.state.holder is None and self.state.phase == "open"
        first = Settlement(unused_interjections=(text,), take_head=is_free)
        rows = await self.change_queue(first, cause)
        if is_free:
            self._take(turns.succeed(self.state, rows[-1]))

    def let_in_attachments(self, *texts: str) -> None:
        if sandbox := self._plan.launch.sandbox:
            sandbox.let_in_attachments(*texts)

    def hear_agent(self) -> None:
        self.state = turns.words_heard(self.state)

    async def cancel(self, reply: Reply[CancelResult], call: Cancel, cause: str) -> None:
        turns.admit_cancel(self.state, call.turn_id, asks_open=bool(self._asks.open))
        turn = self.state.current.id if self.state.current else ""

        def answer(failed: Refusal | None) -> None:
            running = bool(turn) and self.state.holder == turn
            if failed is None or not running:
                return reply.send(CancelResult("requested" if running else "settled", turn, False))
            result = CancelResult("unknown", turn, reported=self.state.armed is not None)
            self.disarm("cancel_failed", detail=str(failed))
            reply.refuse(Refusal(failed.reason, str(failed), result=result))

        await self.interrupt(cause, answer)

    async def interrupt(
        self, cause: str, done: Callable[[Refusal | None], None] = lambda _: None, limit: float = 30
    ) -> None:
        """End the open asks, and whichever turn holds the session."""
        self._asks.end_all("cancelled", "cancel", cause)
        self._checker.cancel()
        self.state = turns.cancel_check(self.state)
        current = self.state.current
        holder = self.state.foreign if current and current.ending else self.state.holder
        if current and (current.paused or not current.sent) and not current.ending:
            await self.end_turn(CANCELLED)
        elif holder is not None and not self.state.cancelling:
            self.state = replace(self.state, cancelling=True)
            self._watch_cancel(holder)
            # In order, so that it reaches the agent after this turn's prompt and before the next.
            return self._agent.send(AgentCall(lambda agent: agent.cancel(), done, True, limit))
        done(None)

    async def end_at_plan(self, *, is_natural: bool) -> None:
        """Nobody can accept the plan. If that `is_natural`, the turn does not end as cancelled."""
        if is_natural and (current := self.state.current):
            self.state = replace(self.state, current=replace(current, ends_at_plan=True))
        await self.interrupt("")

    def pause_turn(self, unused_interjections: tuple[str, ...] = ()) -> None:
        self._asks.end_all("turn_ended", "turn", only=lambda ask: ask.in_turn)
        self.state = turns.pause(self.state, unused_interjections)

    def resume_turn(self, text: str) -> None:
        """Tell the agent to go on with the turn, if it is paused."""
        if (current := self.state.current) and current.paused and not current.ending:
            self.state = replace(self.state, current=replace(current, paused=False, unsaid=()))
            self._hand_over(AgentPrompt("\n\n".join((text, *current.unsaid))))

    def disarm(self, reason: str, *, detail: str = "", cause: str = "") -> None:
        if reason != "withdrawn":
            self._unsent.keep(turns.armed_rows(self.state), "the turn could not be cancelled")
        self._take(turns.disarm(self.state, reason, detail=detail, cause=cause))

    async def end_turn(self, ending: TurnEnded) -> None:
        if (current := self.state.current) is None or current.ending:
            return
        self._asks.end_all("turn_ended", "turn", only=lambda ask: ask.in_turn)
        if held := turns.hold_round(self.state, ending):
            self._note_end(ending)
            self.state = held
            return
        self.state = turns.agent_finished(self.state, ending)
        if current.sent and self._checkpoints.are_kept:
            self._checkpoints.follow(self.state)
        else:
            await self._check_or_settle(UNRECORDED)

    async def take_recorded(self, message: FilesRecorded) -> None:
        self._checkpoints.take_recorded(message)
        if (current := self.state.current) and current.ending and not current.checking:
            await self._check_or_settle(message.recorded)

    async def take_checked(self, message: CheckEnded) -> None:
        if (turn := self.state.current) is None:  # The session has closed.
            return
        assert turn.check
        assert turn.report
        if turns.is_check_due(self.state):
            if isinstance(message.outcome, str):
                verdict = CheckDecision(turn.report, message.outcome)
            else:
                changed = self._checker.changed_scripts(turn.check, turn.recorded.files or ())
                verdict = judge(turn.check, turn.report, message.outcome, changed)
            self._take(turns.take_verdict(self.state, self._plan.redactor.within(verdict)))
        await self._settle()

    async def take_foreign(self, event: ForeignTurnEvent) -> None:
        self._log.append(event)
        self.state = turns.follow_foreign(self.state, event.foreign_turn)
        if self.state.holder is None and self.state.phase == "open":
            taken = await self.change_queue(Settlement(take_head=True), "")
            self._take(turns.succeed(self.state, next(iter(taken), None)))

    async def skip_to_check(self) -> None:
        """A turn that begins with its check needs no agent. It is recorded like any other."""
        turn = self.state.current
        is_waiting = turn is not None and turn.begins_with_check and not turn.sent
        if turn and turn.check and is_waiting and self._checkpoints.follow(self.state):
            self._checker.remember_scripts(turn.id, turn.check)
            self.state = replace(self.state, current=replace(turn, sent=True))
            await self.end_turn(TurnEnded("end_turn"))

    async def send_turn(self) -> None:
        """Hand a turn that has begun to the agent, first starting the agent again if it died."""
        current, is_recorded = self.state.current, self._checkpoints.follow(self.state)
        if current is None or current.sent or current.begins_with_check:
            return
        if current.rounds and self.state.foreign is not None:
            return
        await self._agent.ensure_running()
        if self._agent.takes_work and is_recorded:
            self.state = replace(self.state, current=replace(current, sent=True))
            if current.check:
                self._checker.remember_scripts(current.id, current.check)
            self._agent.has_history, self._sent_at = True, trio.current_time()
            self._plan.journal.write_note(
                PromptNote(
                    attempt=self.state.count, text=self._plan.redactor.text(current.prompt.text)
                )
            )
            self._hand_over(self._checkpoints.with_note(current.prompt))

    def close(self) -> None:
        before = self.state
        self._checker.cancel()
        self._note_end(TurnEnded("closing"))
        self._take(turns.close(before))
        if before.phase == "open":
            self._unsent.follow_queue(())
            self._unsent.keep([*turns.cut_short(before), *self._log.model.queue], RUN_ENDED)

    async def _check_or_settle(self, recorded: CheckpointResult) -> None:
        self.state = turns.add_recorded(self.state, recorded)
        turn = self.state.current
        assert turn
        assert turn.ending
        self._note_end(turn.ending)
        if turn.check and turns.is_check_due(self.state):
            self._take(turns.start_check(self.state))
            await self._checker.start(turn.check)
        else:
            await self._settle()

    async def _settle(self) -> None:
        """End the current turn, unless its check has given it another round."""
        before = self.state
        if before.current is None or (ending := before.current.ending) is None:
            return
        queued = await self._ask_queue(
            turns.settlement(before, ending, one_shot=self._plan.one_shot)
        )
        arrived = sum(1 if event.queue_change == "queued" else -1 for event in queued)
        pending = len(self._log.model.queue) + arrived
        self._take(turns.settle(before, ending, queued, pending))
        self._unsent.keep(turns.never_ran(before, ending), "the agent could not take it")
        if turns.is_arm_lost(before, ending):
            why = _AHEAD_FAILED if ending.error else "the agent began a turn of its own"
            self._unsent.keep(turns.armed_rows(before), why)
        self._unsent.keep([e.queue for e in queued if e.queue_change == "removed"], _AHEAD_FAILED)

    def _hand_over(self, prompt: AgentPrompt) -> None:
        assert self._agent.run
        self.let_in_attachments(prompt.text, *prompt.images)
        deliver = partial(_deliver, self._agent.run, prompt)
        self._agent.send(AgentCall(deliver, lambda _: None, in_order=True, limit=math.inf))

    def _take(self, step: turns.Step) -> None:
        self.state, events = step
        self._log.append(*events)

    async def _ask_queue(self, order: QueueOrder) -> tuple[QueueEvent, ...]:
        return await self._queue.ask(ChangeQueue, order, self._log.now)

    def _queued(self, row_id: str) -> Row:
        for row in self._log.model.queue:
            if row.id == row_id:
                return row
        raise unknown_row(row_id)

    def _interject(self, text: str, done: Callable[[Refusal | None], None]) -> None:
        self._plan.journal.write_note(
            PromptNote(
                attempt=self.state.count, text=self._plan.redactor.text(text), kind="interject"
            )
        )
        self.let_in_attachments(text)
        self._agent.send(AgentCall(lambda agent: agent.interject(text), done))

    def _after_arming(self, armed: turns.PendingSendNow, failed: Refusal | None) -> None:
        if failed and self.state.armed is armed:
            self.disarm("cancel_failed", detail=str(failed))

    def _note_end(self, ending: TurnEnded) -> None:
        if self._sent_at is not None:
            error = ending.error or Err("", "")
            note = PromptEndNote(
                attempt=self.state.count,
                stop_reason=ending.stop_reason,
                err_class=error.error_class,
                err_message=error.message,
                duration_ms=round((trio.current_time() - self._sent_at) * 1000),
            )
            self._plan.journal.write_note(note)
            self._plan.sync_journal()
            self._sent_at = None


async def _deliver(run: AgentRun, prompt: AgentPrompt, agent: Agent) -> None:
    try:
        await agent.prompt(prompt)
    except Refusal as refusal:
        not_taken = refusal.code in turns.NOT_TAKEN
        await run.report(
            [TurnEnded(error=Err(str(refusal), refusal.code if not_taken else "other"))]
        )

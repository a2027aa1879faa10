"""The session actor: its loop, and the `match` that hands each message to its handler.

For each message that may change something, the loop does four things. Their order is the session's
guarantee:

1. Decide. The handlers change the state, and add events to a batch and agent calls to an outbox.
2. Journal the batch, in one write.
3. Publish the batch to the log's readers.
4. Send the outbox to the agent.

So a killed host has journaled every event that a client saw, and every prompt that the agent got.
A batch of text alone has nothing to decide, and is only journaled and published.

The loop waits only for its queue and its sub-agent actors, which answer at once. Whatever can take
long (the agent, a check, a checkpoint, the index) runs in a child task, whose result comes back as
a message. So the session always hears a cancel, and its state needs no lock.

A prompt takes this way:

    HandleCall(Prompt)          client_calls.handle -> TurnRunner.prompt -> turns.begin
      agent.tell(SendPrompt)    TurnRunner.send_prompt, and then step 4
    AgentReported(text, ...)    agent_reports.on_reports -> EventLog.append, for each batch
    AgentReported(TurnEnded)    TurnRunner.end_turn -> turns.settle, which begins the next turn
"""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import TypeVar, assert_never

import trio

from actors import Latest, Mailbox, Ref, Reply, Started, open_supervisor
from craze.session import agent_calls, agent_reports, client_calls, messages
from craze.session.agent_calls import AgentCallDone
from craze.session.config import SessionConfig
from craze.session.event_log import EventLog, Logged, LogSubscription, StartOutcome
from craze.session.messages import SessionMessage, answer_with
from craze.session.state import SessionActorState, assemble
from craze.session.unsent import send_now_rows
from craze.session.views import idle_state_of, row_of
from craze.store.journal_lines import DiagNote
from protocol.control.calls import Empty, SessionCall
from protocol.control.commands import PromptResult, QueueClear
from protocol.control.errors import Refusal
from protocol.control.events import (
    CHUNKS,
    Err,
    MetaEvent,
    Replay,
    ReplayEvent,
    TurnEvent,
)
from protocol.control.rights import rights_of
from protocol.control.session_info import Hold, status_of_row
from protocol.control.settings import Delta
from protocol.frozen import frozen
from protocol.transcript.shell_context import strip

R = TypeVar("R")

MAILBOX = 16


@frozen
class SessionHandle:
    """How others reach a session."""

    ref: Ref[SessionMessage]
    start: Reply[StartOutcome]
    """Answered when the agent is ready, or has failed to start."""
    changes: Latest[int]
    """Rises whenever the session's row or idle state may have changed. Only the loop writes it."""
    limited: Latest[Hold | None]
    """The usage limit that a turn waits for. Of the closes, only a person's clears it."""
    ready_agent: Latest[tuple[str, str]]
    """The provider of the agent that was last ready, and that agent's id for the session."""

    async def call(self, call: SessionCall[R], cause: str = "") -> R:
        """Have the session handle a command or a query. Raises `Refusal` or `ActorGone`."""
        return await self.ref.ask(lambda reply: messages.HandleCall(reply, call, cause))


async def run_session(
    started: Started[SessionHandle], config: SessionConfig, reader: LogSubscription | None = None
) -> None:
    """Run a session until cancelled. `reader` is subscribed before the first event."""
    rights_published = config.rights.published() if config.rights else nullcontext()
    with rights_published, Mailbox[SessionMessage](MAILBOX) as mailbox:
        async with open_supervisor() as children:
            session = await assemble(config, children, mailbox.ref)
            await _open(session, reader)
            changes = Latest(0)
            started(
                SessionHandle(
                    mailbox.ref, session.start, changes, session.limited, session.ready_agent
                )
            )

            async for message in mailbox:
                await _handle(session, message)
                if isinstance(message, messages.ReadRow | messages.ReadIdleState):
                    continue
                if _is_only_text(message):  # It decides nothing, and is most of the traffic.
                    session.results.add_chunks(session.log.commit())
                else:
                    await _resume_waiting_work(session)
                    _journal_and_publish(session)
                changes.publish(changes.value + 1)
                if isinstance(message, messages.AgentReported):
                    session.agent.return_credit(message.reports)
                await session.agent.send_outbox()


def _is_only_text(message: SessionMessage) -> bool:
    return isinstance(message, messages.AgentReported) and all(
        isinstance(each, CHUNKS) for each in message.reports
    )


async def _handle(session: SessionActorState, message: SessionMessage) -> None:
    match message:
        # From the host and its clients.
        case (
            messages.HandleCall()
            | messages.SubscribeToLog()
            | messages.ReadRow()
            | messages.AskSideQuestion()
        ):
            await client_calls.handle(session, message)
        case messages.ReadIdleState(reply):
            reply.send(idle_state_of(session))
        case messages.AppendEvent(event):
            session.log.append(event)
        case messages.Close():
            await _close(session, message)
        # From the agent.
        case messages.AgentReported(reports):
            await agent_reports.on_reports(session, reports)
        case AgentCallDone():
            session.agent.on_call_done(message)
            _finish_agent_call(session, message)
        case messages.AgentExited(err):
            await _on_agent_exit(session, err)
        case _:
            await _handle_child_message(session, message)


async def _handle_child_message(session: SessionActorState, message: messages.ChildMessage) -> None:
    match message:
        case messages.CancelOverdue(turn):
            session.turns.on_cancel_overdue(turn)
        case messages.PauseOverdue(change):
            session.limits.on_pause_overdue(change)
        case messages.BudgetStopOverdue() | messages.LedgerDue() | messages.LedgerRead():
            session.budget.handle(message)
        case messages.LimitCheckDue():
            pass  # The guard looks after every message.
        case messages.FallbackPrepared():
            await session.usage_limit.on_fallback_prepared(message)
        case messages.FilesRecorded():
            await session.turns.on_files_recorded(message)
        case messages.FilesRewound():
            session.checkpoints.on_files_rewound(message)
        case messages.CheckEnded(outcome):
            await session.turns.on_check_ended(outcome)
        case messages.SaveFailed(error):
            session.log.append(MetaEvent(Delta(index_err=error)))
        case _:
            assert_never(message)


def _finish_agent_call(session: SessionActorState, done: AgentCallDone) -> None:
    """Go on with whatever the call was for. Every call ends here once, whatever became of it."""
    match call := done.call:
        case agent_calls.CancelTurn():
            session.turns.finish_cancel(call, done.refusal)
        case agent_calls.CancelForSendNow():
            session.turns.finish_send_now_cancel(call, done.refusal)
        case agent_calls.SendInterjection():
            answer_with(call.reply, done.refusal or PromptResult())
        case agent_calls.SendAnswerText():
            session.turns.finish_answer_text(call, done.refusal)
        case agent_calls.ChangeSetting():
            session.settings.finish(done.outcome_of(call))
        case agent_calls.ApplyLimits():
            session.limits.finish_applying(call, done.outcome_of(call))
        case agent_calls.StopSubagent():
            answer_with(call.reply, done.refusal or Empty())
        case agent_calls.RefreshCatalog():
            answer_with(call.reply, done.outcome_of(call))
        case agent_calls.AnswerSideQuestion():
            answer_with(call.reply, done.outcome_of(call))
        case agent_calls.SendPrompt() | agent_calls.Interrupt() | agent_calls.RescanCommands():
            pass  # What follows from these comes as reports.
        case _:
            assert_never(call)


async def _resume_waiting_work(session: SessionActorState) -> None:
    """Try again all that had to wait, since any message may have cleared its way.

    The limits go first, so that no prompt or setting reaches an agent whose limits are out of date.
    """
    for done in session.agent.pop_refused():
        _finish_agent_call(session, done)
    session.limits.advance(setting_in_flight=session.settings.is_in_flight)
    await session.usage_limit.advance()
    await session.budget.advance(has_subagents=bool(session.subagents.running))
    needed_briefing = session.agent.needs_briefing
    await session.turns.send_prompt()
    if needed_briefing and not session.agent.needs_briefing:
        session.index_entry.save()
    session.budget.keep_time(has_subagents=bool(session.subagents.running))
    session.settings.send_next()


def _journal_and_publish(session: SessionActorState) -> None:
    """Commit the batch, and update all that is derived from its events.

    This never awaits, so no reader runs before the results and the waiting prompts are stored.
    """
    now, state = session.log.now, session.turns.state
    records, limited = session.log.commit(), session.usage_limit.hold
    _store_results(session, records)
    if state.phase == "open" and limited != session.limited.value:
        session.limited.publish(limited)
    if records and state.phase == "open":
        session.unsent.store_waiting((*send_now_rows(state), *session.log.model.queue))
    records += session.log.commit()  # A failure to store either has added a notice.

    notable = [record.event for record in records if not isinstance(record.event, CHUNKS)]
    for event in notable:
        session.summary.fold(event)
        if session.config.checkpointer:
            session.config.checkpointer.on_event(event)
        if isinstance(event, TurnEvent):
            session.index_entry.note_prompt(strip(event.turn.text))
            session.index_entry.save()
    if (notable or session.agent.is_changing) and session.config.rights:
        session.config.rights.set_rights(rights_of(session.agent.spec))
    if notable or state.phase != session.summary.phase:
        session.summary.note_status(status_of_row(row_of(session)), state.phase, now)


def _store_results(session: SessionActorState, records: Sequence[Logged]) -> None:
    agent = session.agent
    session.results.fold(
        records,
        session.recovery.to_store(session.usage_limit.hold),
        agent.provider,
        session.index_entry.first_turn_session,
        is_prompted=agent.has_history or agent.needs_briefing,
    )


async def _on_agent_exit(session: SessionActorState, err: Err) -> None:
    ended = session.usage_limit.on_agent_exit(session.agent.on_exit(err))
    session.limits.on_agent_exit(ended)
    session.budget.on_agent_exit()
    for done in ended.unfinished_calls:
        _finish_agent_call(session, done)
        if isinstance(done.call, agent_calls.SendPrompt):
            session.turns.forget_delivery()
    await agent_reports.end_agents_work(session, ended)


async def _open(session: SessionActorState, reader: LogSubscription | None) -> None:
    """Start the agent, and read the history meanwhile. No client can attach before this ends."""
    config = session.config
    note = DiagNote(kind="craze_session", fields={"crazeSessionId": config.info.session_id})
    config.journal.write_note(note)
    if reader:
        session.log.subscribe(reader)
    session.agent.ensure_running()
    await session.agent.send_outbox()
    if not config.launch.replay:
        await _load_history(config, session.log)
    _journal_and_publish(session)


async def _load_history(config: SessionConfig, log: EventLog) -> None:
    """Fold the earlier runs' journals, in place of a replay by the agent.

    The replay that this begins is ended once the agent is ready, and has reported its settings.
    """
    history, problems = await trio.to_thread.run_sync(
        config.earlier.history, abandon_on_cancel=True
    )
    log.append(ReplayEvent(Replay("start")))
    log.fold_history(history)
    for problem in problems:
        log.add_notice(problem, "history")


async def _close(session: SessionActorState, message: messages.Close) -> None:
    """End all work with its closing events. The loop goes on, to answer queries and refuse work."""
    session.asks.end_all("closing", "close")
    await session.subagents.abandon("cancelled")
    session.limits.close()
    session.budget.account.close()
    session.turns.close()
    if message.by_person:
        await session.turns.change_queue(QueueClear(), "")
        session.recovery.forget()
        session.limited.publish(None)
    _store_results(session, session.log.commit())
    session.results.close(by_person=message.by_person)
    session.log.close()
    session.start.refuse(Refusal("closing", "the session is closing"))
    session.agent.end_run()
    session.index_entry.save(message.reply)

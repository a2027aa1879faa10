"""The session actor: one message at a time, and one batch in the log for each.

It waits only for its queue and its sub-agent actors, which answer at once. The agent is called
from child tasks, so the session always hears a cancel.
"""

from contextlib import nullcontext
from typing import TypeVar, assert_never

from actors import Latest, Mailbox, Ref, Reply, Started, Supervisor, open_supervisor
from craze.session import agent_reports, calls, messages, turns
from craze.session.agent_manager import AgentManager
from craze.session.asks import Asks
from craze.session.cancel_watchdog import CANCEL_SECONDS, watch_cancels
from craze.session.checker import Checker
from craze.session.checkpoint_results import Checkpoints
from craze.session.checkpoints import CheckpointWorker
from craze.session.config import SessionConfig
from craze.session.event_log import EventLog
from craze.session.index_writer import IndexWriter
from craze.session.limits import Limits
from craze.session.loading import begin_history
from craze.session.messages import SessionMessage
from craze.session.queue import run_queue
from craze.session.results import Results, Storage
from craze.session.row_summary import RowSummary
from craze.session.settings import SettingChanges
from craze.session.state import SessionActorState
from craze.session.subagents import Subagents
from craze.session.subscription import LogSubscription, StartOutcome
from craze.session.title import SessionTitle
from craze.session.turn_runner import TurnRunner
from craze.session.unsent import Unsent
from craze.session.views import info_of, load_of, row_of
from craze.store.journal_lines import DiagNote
from protocol.control.calls import SessionCall
from protocol.control.commands import QueueClear
from protocol.control.errors import Refusal
from protocol.control.events import (
    MetaEvent,
    Notice,
    NoticeEvent,
    TextEvent,
    ThoughtEvent,
    TurnEvent,
)
from protocol.control.rights import rights_of
from protocol.control.session_info import standing_of
from protocol.control.settings import Delta
from protocol.frozen import frozen
from protocol.transcript.shell_context import strip

R = TypeVar("R")

MAILBOX = 16
_OVERDUE = Notice(
    f"the agent had not stopped {CANCEL_SECONDS} s after the cancel, and was ended; "
    "the next prompt loads the session again",
    "cancel_overdue",
)


@frozen
class SessionHandle:
    """How others reach a session."""

    ref: Ref[SessionMessage]
    start: Reply[StartOutcome]
    changes: Latest[int]
    """Counts the moments at which the session's row or load may have changed."""

    async def call(self, call: SessionCall[R], cause: str = "") -> R:
        """Have the session handle a command or a query. Raises `Refusal` or `ActorGone`."""
        return await self.ref.ask(lambda reply: messages.HandleCall(reply, call, cause))


async def run_session(
    started: Started[SessionHandle], plan: SessionConfig, reader: LogSubscription | None = None
) -> None:
    """`reader` is subscribed before the first event."""
    published = plan.rights.published() if plan.rights else nullcontext()
    with published, Mailbox[SessionMessage](MAILBOX) as mailbox:
        async with open_supervisor() as children:
            session = await _assemble(plan, children, mailbox.ref)
            note = DiagNote(kind="craze_session", fields={"crazeSessionId": plan.info.session_id})
            plan.journal.write_note(note)
            if reader:
                session.log.subscribe(reader)
            await session.agent.ensure_running()
            await begin_history(plan, session.log)
            changes = Latest(0)
            _commit(session)
            started(SessionHandle(mailbox.ref, session.start, changes))
            async for message in mailbox:
                await _take(session, message)
                await session.limits.advance(is_choosing=session.settings.is_running)
                await session.conductor.skip_to_check()
                _commit(session)
                if not isinstance(message, messages.ReadRow | messages.ReadIdleState):
                    changes.publish(changes.value + 1)
                if isinstance(message, messages.AgentReported):
                    message.return_credit()
                await session.conductor.send_turn()
                await session.settings.send_next()


async def _assemble(
    plan: SessionConfig, children: Supervisor, itself: Ref[SessionMessage]
) -> SessionActorState:
    log = EventLog(plan.info.incarnation, plan.journal, plan.clock, plan.redactor)
    log.journals_replay = not plan.earlier.runs
    if plan.launch.sandbox:
        await children.start("sandbox proxy", plan.launch.sandbox.serve)
    queue = await children.start("queue", run_queue)
    watchdog = await children.start("cancel watchdog", watch_cancels, itself)
    recorder = IndexWriter(plan.save, itself) if plan.save else None
    if recorder:
        await children.start("recorder", recorder.run)
    chronicler = CheckpointWorker(plan.recording, itself) if plan.recording else None
    if chronicler:
        await children.start("chronicler", chronicler.run)
    agent, asks = AgentManager(plan, log.model, children, itself), Asks(log)
    checkpoints = Checkpoints(chronicler, log)
    storage = Storage(plan.results, log)
    if storage.store:
        await children.start("results sync", storage.keep_synced)
    checker, unsent = Checker(plan.checks, children, itself), Unsent(plan, log, storage)
    conductor = TurnRunner(
        plan, log, queue.value, agent, asks, checkpoints, checker, unsent, watchdog.value.publish
    )
    identity = SessionTitle(plan.title, log, agent, recorder)
    limits = Limits(plan, log, agent, asks, conductor, identity)
    return SessionActorState(
        plan=plan,
        log=log,
        agent=agent,
        asks=asks,
        conductor=conductor,
        checkpoints=checkpoints,
        settings=SettingChanges(log.model, agent, limits),
        limits=limits,
        identity=identity,
        subagents=Subagents(log, children),
        facts=RowSummary(log.model, log.now),
        results=Results(plan, storage),
        unsent=unsent,
        start=Reply(),
    )


async def _take(session: SessionActorState, message: SessionMessage) -> None:
    match message:
        case messages.AgentReported():
            for report in message.reports:
                await agent_reports.take_report(session, report)
        case messages.AgentExited(err):
            await agent_reports.take_exit(session, err)
        case messages.AgentCallDone():
            session.agent.take_outcome(message)
        case messages.CancelOverdue(turn):
            if session.conductor.state.cancelling and session.conductor.state.holder == turn:
                session.log.append(NoticeEvent(_OVERDUE))
                session.agent.end_run()
        case messages.SaveFailed(error):
            session.log.append(MetaEvent(Delta(index_err=error)))
        case messages.FilesRecorded():
            await session.conductor.take_recorded(message)
        case messages.CheckEnded():
            await session.conductor.take_checked(message)
        case messages.FilesRewound():
            session.checkpoints.take_rewound(message)
        case messages.AppendEvent(event):
            session.log.append(event)
        case messages.ReadIdleState(reply):
            reply.send(load_of(session))
        case messages.Close():
            await _close(session, message)
        case _:
            try:
                await _serve(session, message)
            except Refusal as refusal:
                if isinstance(message, messages.HandleCall):
                    message.reply_to(message.call).refuse(refusal)
                else:
                    message.reply.refuse(refusal)


async def _serve(
    session: SessionActorState,
    message: messages.HandleCall
    | messages.SubscribeToLog
    | messages.ReadRow
    | messages.AskSideQuestion,
) -> None:
    match message:
        case messages.HandleCall():
            await calls.perform(session, message)
        case messages.AskSideQuestion():
            calls.put_aside(session, message)
        case messages.ReadRow(reply):
            calls.require_not_closed(session)
            reply.send((row_of(session), session.log.model.seq))
        case messages.SubscribeToLog(reply, call):
            phase = session.conductor.state.phase
            if phase == "closed":
                raise Refusal("closing", "the session is closing")
            opening = session.log.open(call.cursor, call.budget)
            if phase == "start_failed":  # The reader learns why as one who came earlier did.
                opening.subscription.put(
                    [StartOutcome(info_of(session), session.conductor.state.error)]
                )
            reply.send(messages.SubscribedToLog(opening, info_of(session), ready=phase == "open"))
            session.agent.send(messages.AgentCall(lambda agent: agent.rescan(), lambda _: None))
        case _:
            assert_never(message)


def _commit(session: SessionActorState) -> None:
    """Journal and publish the batch. Those who got a reply run only after this."""
    now, facts = session.log.now, session.facts
    records = session.log.commit()
    session.results.take(records)
    if records and session.conductor.state.phase == "open":
        session.unsent.follow_queue(
            (*turns.armed_rows(session.conductor.state), *session.log.model.queue)
        )
    records += session.log.commit()  # A notice, if that could not be stored.
    batch = [record.event for record in records]
    notable = [event for event in batch if not isinstance(event, TextEvent | ThoughtEvent)]
    for event in notable:
        facts.take(event)
        if session.plan.recording:
            session.plan.recording.on_event(event)
        if isinstance(event, TurnEvent):
            session.identity.take_prompt(strip(event.turn.text))
            session.identity.save()
    if notable and session.plan.rights:
        session.plan.rights.set_rights(rights_of(session.agent.spec))
    phase = session.conductor.state.phase
    if notable or phase != facts.phase:
        facts.take_standing(standing_of(row_of(session)), phase, now)


async def _close(session: SessionActorState, message: messages.Close) -> None:
    session.asks.end_all("closing", "close")
    await session.subagents.abandon("cancelled")
    session.limits.close()
    session.conductor.close()
    if message.by_person:
        await session.conductor.change_queue(QueueClear(), "")
    session.results.take(session.log.commit())
    session.results.close(by_person=message.by_person)
    session.log.close()
    session.start.refuse(Refusal("closing", "the session is closing"))
    session.agent.end_run()
    session.identity.save(message.reply)

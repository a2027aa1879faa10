"""What the session does with all that comes up from its agent, its exit included."""

import logging
from dataclasses import replace

from craze.agents.interface import (
    AgentReady,
    AgentReport,
    AskOpened,
    AskWithdrawn,
    BackgroundWork,
    Diagnostic,
    TurnEnded,
)
from craze.session.auto_answers import automatic
from craze.session.loading import end_history, is_told_again
from craze.session.state import SessionActorState
from craze.session.subscription import StartOutcome
from craze.session.turn_runner import CANCELLED
from craze.session.views import info_of
from craze.store.journal_lines import DiagNote, SessionNote
from protocol.control.events import (
    Err,
    Event,
    ForeignTurn,
    ForeignTurnEvent,
    MetaEvent,
    NoticeEvent,
    ReplayEvent,
    SubagentEvent,
    TextEvent,
    ThoughtEvent,
    ToolEvent,
)
from protocol.control.settings import Delta

log = logging.getLogger(__name__)


async def take_report(session: SessionActorState, report: AgentReport) -> None:
    if session.conductor.state.phase == "closed" and not isinstance(report, Diagnostic):
        return
    match report:
        case AgentReady():
            _take_ready(session, report)
        case TurnEnded():
            await session.limits.take_turn_end(report)
        case AskOpened():
            await _take_ask(session, report)
        case AskWithdrawn(answer):
            session.asks.end_all("cancelled", "call", only=lambda ask: ask.answer is answer)
        case BackgroundWork(pending):
            session.agent.background_work = pending
        case Diagnostic(kind, line, fields):
            session.plan.journal.write_note(DiagNote(kind=kind, fields=fields or {"line": line}))
            if line:
                log.log(logging.INFO if kind.startswith("agent_") else logging.WARNING, "%s", line)
        case _:
            await _take_event(session, report)


async def take_exit(session: SessionActorState, err: Err) -> None:
    """Whatever the agent had in hand ends now. The next prompt starts another run."""
    state = session.conductor.state
    never_ready = not (session.agent.is_ready or session.agent.is_ending)
    was_ended_for_limits = session.agent.is_ending and session.agent.is_changing
    session.limits.take_exit(err.message, never_ready=never_ready)
    session.agent.take_exit(err.message)
    if never_ready or state.phase == "closed":
        session.settings.refuse_waiting(err.message)
    if state.phase == "closed":
        return
    log.info("%s", err.message)
    session.asks.end_all("cancelled", "call")
    was_asked_for = state.cancelling or was_ended_for_limits
    status = "cancelled" if was_asked_for else "failed"
    await session.subagents.abandon(status, "" if was_asked_for else err.message)
    if state.holder is not None:
        tools = session.facts.running_tools.values()
        session.log.append(*[ToolEvent(replace(tool, status=status)) for tool in tools])
    if state.phase == "starting":
        session.plan.journal.write_note(
            DiagNote(kind="start_failed", fields={"error": err.message})
        )
        session.conductor.enter("start_failed", err.message)
        finish_start(session, err.message)
    if state.foreign is not None:
        await session.conductor.take_foreign(ForeignTurnEvent(ForeignTurn(state.foreign)))
    goes_on = state.current and state.current.paused and session.agent.is_changing
    if state.current and (state.current.sent or never_ready) and not goes_on:
        await session.conductor.end_turn(CANCELLED if state.cancelling else TurnEnded(error=err))


def finish_start(session: SessionActorState, error: str | None) -> None:
    outcome = StartOutcome(info_of(session), error)
    session.log.mark_start(outcome)
    session.start.send(outcome)


def _take_ready(session: SessionActorState, ready: AgentReady) -> None:
    loaded_from = (
        session.agent.latest.provider_session_id
        if session.agent.latest
        else session.plan.launch.resume
    )
    session.agent.take_ready(ready)
    session.plan.journal.write_note(
        SessionNote(
            provider_session_id=ready.provider_session_id,
            loaded_from=loaded_from,
            agent_binary=ready.binary,
        )
    )
    session.log.model.ask_cards = ready.capabilities.ask_cards
    session.log.model.plan_cards = ready.capabilities.plan_cards
    session.identity.save()
    if session.conductor.state.phase == "starting":
        end_history(session.plan, session.log)
        session.conductor.enter("open")
        session.log.append(*session.plan.preface)
        session.unsent.restore()
        finish_start(session, None)


async def _take_ask(session: SessionActorState, opened: AskOpened) -> None:
    if not opened.agent:
        session.conductor.hear_agent()
    state, plan = session.conductor.state, session.plan
    if state.cancelling or session.limits.is_pausing:
        session.asks.dismiss(opened, "cancelled", "cancel")
    elif decision := automatic(
        opened, session.agent.spec, one_shot=plan.one_shot, mode_is_held=session.limits.mode_is_held
    ):
        session.asks.decide(opened, decision)
        if decision.ends_turn:
            await session.conductor.end_at_plan(is_natural=plan.one_shot or opened.only_ends_turn)
    else:
        child = session.log.model.agents.get(opened.agent)
        outlives_turn = child is not None and child.info.background
        is_ours = state.current is not None and state.foreign is None
        session.asks.raise_(opened, in_turn=is_ours and not outlives_turn)


async def _take_event(session: SessionActorState, event: Event) -> None:
    if session.agent.is_reviving and not isinstance(event, MetaEvent):
        return  # A history that the log already has.
    if is_told_again(session.plan, session.log, event):
        return
    if session.log.model.replaying and not isinstance(event, ReplayEvent | NoticeEvent):
        event = replace(event, replayed=True)
    match event:
        case MetaEvent():
            if vetted := session.identity.vetted(event):
                session.log.append(vetted)
                session.settings.take_meta(vetted.state or Delta(), vetted.cause)
                session.identity.save(if_changed=True)
        case ForeignTurnEvent() if not event.replayed:
            await session.conductor.take_foreign(event)
        case SubagentEvent():
            await session.subagents.take(event)
        case TextEvent() | ThoughtEvent() if not event.agent:
            session.conductor.hear_agent()
            session.log.append(event)
        case _:
            session.log.append(event)

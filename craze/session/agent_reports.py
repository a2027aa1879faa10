"""How the session handles each of its agent's reports, and the work that a dead agent leaves."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import cast

from craze.agents.interface import (
    AgentReady,
    AgentReport,
    AskOpened,
    AskWithdrawn,
    BackgroundWork,
    Diagnostic,
    TurnEnded,
)
from craze.session.agent_manager import EndedRun
from craze.session.auto_answers import automatic_answer, modes_on_offer
from craze.session.event_log import StartOutcome
from craze.session.state import SessionActorState
from craze.session.turn_runner import CANCELLED
from craze.session.views import info_of
from craze.store.journal_lines import DiagNote, SessionNote
from protocol.control.events import (
    CHUNKS,
    Event,
    ForeignTurn,
    ForeignTurnEvent,
    MetaEvent,
    NoticeEvent,
    Replay,
    ReplayEvent,
    SubagentEvent,
    TextEvent,
    ThoughtEvent,
    ToolEvent,
)
from protocol.control.settings import CatalogSection, Delta, PermissionsSection
from protocol.control.tools import EndStatus

log = logging.getLogger(__name__)


async def on_reports(session: SessionActorState, reports: Sequence[AgentReport]) -> None:
    """Handle one batch. Runs of live chunks, which are nearly all the traffic, go in together."""
    for is_chunk, run in groupby(reports, lambda report: isinstance(report, CHUNKS)):
        if is_chunk and _is_live(session):
            _on_chunks(session, cast("list[Event]", list(run)))
        else:
            for report in run:
                await _on_report(session, report)


def _is_live(session: SessionActorState) -> bool:
    """Whether what the agent says now is new, and the session still takes it."""
    is_replay = session.agent.is_restarting or session.log.model.replaying
    return not is_replay and session.turns.state.phase != "closed"


def _on_chunks(session: SessionActorState, chunks: Sequence[Event]) -> None:
    if any(not chunk.agent for chunk in chunks):
        session.turns.on_agent_response()
    session.log.append(*chunks)


async def _on_report(session: SessionActorState, report: AgentReport) -> None:
    if session.turns.state.phase == "closed" and not isinstance(report, Diagnostic):
        return
    match report:
        case AgentReady():
            await _on_ready(session, report)
        case TurnEnded() if session.budget.pauses(report):
            pass
        case TurnEnded():
            await session.limits.on_turn_end(await session.usage_limit.on_turn_end(report))
        case AskOpened():
            await _on_ask(session, report)
        case AskWithdrawn(answer):
            session.asks.end_all("cancelled", "call", only=lambda ask: ask.answer is answer)
        case BackgroundWork(pending):
            session.agent.background_work = pending
        case Diagnostic(kind, line, fields):
            session.config.journal.write_note(DiagNote(kind=kind, fields=fields or {"line": line}))
            if line:
                log.log(logging.INFO if kind.startswith("agent_") else logging.WARNING, "%s", line)
        case _:
            await _on_event(session, report)


async def end_agents_work(session: SessionActorState, ended: EndedRun) -> None:
    """End the asks, sub-agents, tool calls and turns of an agent that has exited."""
    state, err, never_ready = session.turns.state, ended.err, ended.never_ready
    if never_ready or state.phase == "closed":
        session.settings.refuse_waiting(err.message)
    if state.phase == "closed":
        return
    log.info("%s", err.message)
    session.asks.end_all("cancelled", "call")
    was_asked_for = state.cancelling or ended.ended_for_limits or session.budget.holds_turn
    status: EndStatus = "cancelled" if was_asked_for else "failed"
    await session.subagents.abandon(status, "" if was_asked_for else err.message)
    if state.active_turn is not None:
        tools = session.summary.running_tools.values()
        session.log.append(*[ToolEvent(replace(tool, status=status)) for tool in tools])
    if state.phase == "starting":
        session.config.journal.write_note(
            DiagNote(kind="start_failed", fields={"error": err.message})
        )
        session.turns.finish_start(err.message)
        _announce_start(session, err.message)
    if state.foreign is not None:
        await session.turns.on_foreign_turn(ForeignTurnEvent(ForeignTurn(state.foreign)))
    goes_on = state.step == "paused" and session.agent.is_changing
    goes_on |= session.budget.holds_turn and not never_ready
    # A turn that is still waiting is sent to the next run, unless this one could not even start.
    if state.current and (state.current.sent or never_ready) and not goes_on:
        await session.turns.end_turn(CANCELLED if state.cancelling else TurnEnded(error=err))


def _announce_start(session: SessionActorState, error: str | None) -> None:
    outcome = StartOutcome(info_of(session), error)
    session.log.mark_start(outcome)
    session.start.send(outcome)


async def _on_ready(session: SessionActorState, ready: AgentReady) -> None:
    provider, (provider_before, id_before) = session.agent.provider, session.ready_agent.value
    loaded_from = id_before or session.config.launch.resume
    session.agent.on_ready(ready)
    session.ready_agent.publish((provider, ready.provider_session_id))
    if provider_before not in ("", provider):
        loaded_from = ""
        session.index_entry.keep_title()
        _announce_catalogs(session, ready)
        session.log.mark_start(StartOutcome(info_of(session)))
    session.config.journal.write_note(
        SessionNote(
            provider_session_id=ready.provider_session_id,
            loaded_from=loaded_from,
            agent_binary=ready.binary,
            provider="" if provider == session.config.info.provider.name else provider,
        )
    )
    session.log.model.ask_cards = ready.capabilities.ask_cards
    session.log.model.plan_cards = ready.capabilities.plan_cards
    session.index_entry.save()
    if session.turns.state.phase == "starting":
        if not session.config.launch.replay:  # The session began this replay, from its journals.
            session.log.append(ReplayEvent(Replay("end")))
        session.turns.finish_start(None)
        session.log.append(*session.config.preface)
        if (cut_off := session.recovery.cut_off) and cut_off.limited:
            await session.recovery.recover("")
            session.usage_limit.hold_again(cut_off.limited)
        session.unsent.restore()
        _announce_start(session, None)


def _announce_catalogs(session: SessionActorState, ready: AgentReady) -> None:
    """Give attached clients a fallback's models and modes, in place of those in their info."""
    known, spec = session.log.model.settings.catalog, session.agent.spec
    revision = max(known.revision if known else 0, ready.catalogs.revision) + 1
    modes = PermissionsSection(spec.permissions, modes_on_offer(ready.catalogs.modes, spec))
    catalog = CatalogSection(revision, ready.catalogs.models)
    session.log.append(MetaEvent(Delta(catalog=catalog, permissions=modes)))


async def _on_ask(session: SessionActorState, opened: AskOpened) -> None:
    if not opened.agent:
        session.turns.on_agent_response()
    state, one_shot = session.turns.state, session.config.one_shot
    if state.cancelling or session.limits.is_pausing or session.budget.is_stopping:
        session.asks.dismiss(opened, "cancelled", "cancel")
    elif decision := automatic_answer(
        opened, session.agent.spec, one_shot=one_shot, mode_is_held=session.limits.mode_is_held
    ):
        session.asks.answer_automatically(opened, decision)
        if decision.ends_turn:
            await session.turns.end_at_plan(as_completed=one_shot or opened.only_ends_turn)
    else:
        child = session.log.model.agents.get(opened.agent)
        outlives_turn = child is not None and child.info.background
        is_ours = state.current is not None and state.foreign is None
        session.asks.open_for_clients(opened, in_turn=is_ours and not outlives_turn)


async def _on_event(session: SessionActorState, event: Event) -> None:
    if _is_unwanted_replay(session, event):
        return
    if session.log.model.replaying and not isinstance(event, ReplayEvent | NoticeEvent):
        event = replace(event, replayed=True)
    session.budget.on_event(event)
    match event:
        case MetaEvent():
            if allowed := session.index_entry.with_allowed_title(event):
                session.log.append(allowed)
                session.settings.on_meta(allowed.state or Delta(), allowed.cause)
                session.index_entry.save(if_changed=True)
        case ForeignTurnEvent() if not event.replayed:
            await session.turns.on_foreign_turn(event)
        case SubagentEvent():
            await session.subagents.on_event(event)
        case TextEvent() | ThoughtEvent():
            _on_chunks(session, [event])
        case _:
            session.log.append(event)


def _is_unwanted_replay(session: SessionActorState, event: Event) -> bool:
    """Whether the event repeats history that the log has. Some agents replay it unasked."""
    if session.agent.is_restarting and not isinstance(event, MetaEvent):
        return True
    is_loading = session.log.model.replaying and not session.config.launch.replay
    return is_loading and not isinstance(event, MetaEvent | NoticeEvent)

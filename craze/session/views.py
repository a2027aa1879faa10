"""Describing a session to a client. Nothing here changes it."""

from dataclasses import replace

from craze.session.auto_answers import truthful
from craze.session.messages import IdleState
from craze.session.state import SessionActorState
from craze.system.terminal_text import row_text
from protocol.control.asks import kind_of, label_of, summary_of
from protocol.control.rights import mode_limit
from protocol.control.session_info import (
    Activity,
    ArmedPrompt,
    Capabilities,
    HeadAsk,
    SessionInfo,
    SessionRow,
    SessionState,
    StateSettings,
)
from protocol.control.settings import ConfigSection


def info_of(session: SessionActorState) -> SessionInfo:
    info, ready, spec = session.plan.info, session.agent.latest, session.agent.spec
    if info.capabilities.permissions:
        info = replace(
            info,
            permission_mode="prompt" if spec.asks_permission else "bypass",
            permissions=spec.permissions,
            mode_limit=mode_limit(spec.mode),
            sandboxed=bool(spec.sandbox),
        )
    if ready is None:
        return info
    catalogs = replace(ready.catalogs, modes=truthful(ready.catalogs.modes, spec))
    newer = session.log.model.settings.catalog
    if newer and newer.revision >= catalogs.revision:
        catalogs = replace(catalogs, models=newer.models, revision=newer.revision)
    own, agents = vars(info.capabilities), vars(ready.capabilities)
    capabilities = Capabilities(**{name: own[name] or agents[name] for name in own})
    return replace(
        info,
        provider_session_id=ready.provider_session_id,
        catalogs=catalogs,
        capabilities=capabilities,
    )


def activity_of(session: SessionActorState) -> Activity:
    state = session.conductor.state
    if state.phase == "closed":
        return "closing"
    if state.phase == "starting":
        return "replaying" if session.log.model.replaying else "starting"
    if state.current:
        return "working"
    return "error" if state.error and state.foreign is None else "idle"


def row_of(session: SessionActorState) -> SessionRow:
    state, facts, head = session.conductor.state, session.facts, _head_ask(session)
    row = SessionRow(
        **vars(info_of(session)),
        title=session.identity.listed_title,
        activity=activity_of(session),
        foreign_turn=state.foreign is not None,
        pending_asks=len(session.asks.open),
        head_ask=head and replace(head, summary=""),
        last_turn=facts.last_turn,
    )
    if row.capabilities.results:
        row = replace(row, last_result=session.results.summary)
    if not row.capabilities.row_facts:
        return row
    start_failed = state.phase == "start_failed"
    return replace(
        row,
        head_ask=head,
        doing=_checking(session) or facts.doing,
        last_reply=facts.last_reply,
        since=facts.since,
        start_failed=start_failed,
        start_err=row_text(state.error) if start_failed else "",
        prompted=facts.prompted,
        model=session.log.model.settings.model or "",
        journal_err=facts.journal_err,
    )


def state_of(session: SessionActorState) -> SessionState:
    state, model, head = session.conductor.state, session.log.model, _head_ask(session)
    armed, last_turn, settings = state.armed, session.facts.last_turn, model.settings
    return SessionState(
        activity=activity_of(session),
        foreign_turn=state.foreign is not None,
        turn=state.current.id if state.current else "",
        waiting=False,
        queue=tuple(model.queue),
        pending_asks=len(session.asks.open),
        head_ask=head and replace(head, summary=""),
        err=state.error if activity_of(session) == "error" else "",
        start_failed=state.phase == "start_failed",
        prompted=session.facts.prompted,
        cancelled=last_turn is not None and last_turn.outcome == "cancelled",
        last_turn=last_turn,
        last_checkpoint=session.facts.last_checkpoint,
        send_now=ArmedPrompt(armed.prompt.text, armed.from_row, armed.turn, armed.cause)
        if armed
        else None,
        settings=StateSettings(
            settings.model or "",
            settings.mode or "",
            settings.config or ConfigSection(),
            settings.usage,
            settings.catalog,
        ),
    )


def load_of(session: SessionActorState) -> IdleState:
    state = session.conductor.state
    work = (
        state.phase == "starting",
        state.holder is not None,
        session.log.model.queue,
        session.asks.open,
        session.settings.pending,
        session.agent.is_changing,
        session.subagents.running,
        session.agent.background_work,
    )
    return IdleState(
        any(work), session.facts.prompted, state.phase == "start_failed", session.facts.last_turn
    )


def _checking(session: SessionActorState) -> str:
    turn = session.conductor.state.current
    if turn and turn.check and turn.checking:
        return row_text(f"Checking: {session.log.redactor.text(turn.check.command)}")
    return ""


def _head_ask(session: SessionActorState) -> HeadAsk | None:
    for pending in session.asks.open.values():
        ask = pending.ask
        return HeadAsk(ask.id, kind_of(ask), row_text(label_of(ask)), row_text(summary_of(ask)))
    return None

"""The descriptions of a session that clients and the host read: its info, row and state."""

from dataclasses import replace

from craze.session.auto_answers import modes_on_offer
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
    info, ready, spec = session.agent.config.info, session.agent.latest, session.agent.spec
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
    catalogs = replace(ready.catalogs, modes=modes_on_offer(ready.catalogs.modes, spec))
    newer = session.log.model.settings.catalog
    if newer and newer.revision >= catalogs.revision:
        catalogs = replace(catalogs, models=newer.models, revision=newer.revision)
    hosts, agents = vars(info.capabilities), vars(ready.capabilities)
    capabilities = Capabilities(**{name: hosts[name] or agents[name] for name in hosts})
    return replace(
        info,
        provider_session_id=ready.provider_session_id,
        catalogs=catalogs,
        capabilities=capabilities,
    )


def activity_of(session: SessionActorState) -> Activity:
    state = session.turns.state
    if state.phase == "closed":
        return "closing"
    if state.phase == "starting":
        return "replaying" if session.log.model.replaying else "starting"
    if state.current:
        return "working"
    return "error" if state.error and state.foreign is None else "idle"


def row_of(session: SessionActorState) -> SessionRow:
    state, summary, head = session.turns.state, session.summary, _head_ask(session)
    row = SessionRow(
        **vars(info_of(session)),
        title=session.index_entry.listed_title,
        activity=activity_of(session),
        foreign_turn=state.foreign is not None,
        pending_asks=len(session.asks.open),
        head_ask=head and replace(head, summary=""),
        last_turn=summary.last_turn,
    )
    if row.capabilities.results:
        row = replace(row, last_result=session.results.summary)
    if row.capabilities.holds and state.phase not in ("start_failed", "closed"):
        cut_off = session.recovery.cut_off
        row = replace(row, hold=cut_off.hold if cut_off else session.usage_limit.hold)
    if not row.capabilities.row_facts:
        return row
    start_failed = state.phase == "start_failed"
    return replace(
        row,
        head_ask=head,
        doing="" if row.hold else _check_in_progress(session) or summary.doing,
        last_reply=summary.last_reply,
        since=summary.since,
        start_failed=start_failed,
        start_err=row_text(state.error) if start_failed else "",
        prompted=summary.prompted,
        model=session.log.model.settings.model or "",
        journal_err=summary.journal_err,
    )


def state_of(session: SessionActorState) -> SessionState:
    state, model, head = session.turns.state, session.log.model, _head_ask(session)
    pending, last_turn, settings = state.send_now, session.summary.last_turn, model.settings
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
        prompted=session.summary.prompted,
        cancelled=last_turn is not None and last_turn.outcome == "cancelled",
        last_turn=last_turn,
        last_checkpoint=session.summary.last_checkpoint,
        send_now=ArmedPrompt(pending.prompt.text, pending.from_row, pending.turn, pending.cause)
        if pending
        else None,
        settings=StateSettings(
            settings.model or "",
            settings.mode or "",
            settings.config or ConfigSection(),
            settings.usage,
            settings.catalog,
        ),
    )


def idle_state_of(session: SessionActorState) -> IdleState:
    state = session.turns.state
    work = (
        state.phase == "starting",
        state.active_turn is not None,
        session.log.model.queue,
        session.asks.open,
        session.settings.pending,
        session.agent.is_changing,
        session.subagents.running,
        session.agent.background_work,
    )
    return IdleState(
        any(work),
        session.summary.prompted,
        state.phase == "start_failed",
        session.summary.last_turn,
        has_turn=bool(state.active_turn or session.log.model.queue),
    )


def _check_in_progress(session: SessionActorState) -> str:
    turn = session.turns.state.current
    if turn and turn.check and turn.checking:
        return row_text(f"Checking: {session.log.redactor.text(turn.check.command)}")
    return ""


def _head_ask(session: SessionActorState) -> HeadAsk | None:
    """The oldest open ask."""
    for waiting in session.asks.open.values():
        ask = waiting.ask
        return HeadAsk(ask.id, kind_of(ask), row_text(label_of(ask)), row_text(summary_of(ask)))
    return None

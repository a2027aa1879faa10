"""`/connect` from inside a native session."""

from functools import partial

from craze.errors import Failure
from craze.tui.session.controller import SessionController
from protocol.control.errors import Refusal
from protocol.control.queries import RefreshModels

_NEWS = {
    "applied": "Its models are in /model now.",
    "current": "Its models are in /model now.",
    "pending": "Its models will be in /model after this turn.",
}
_NEW_SESSIONS_ONLY = "New sessions will have its models."
_ELSEWHERE = "This session reads another craze directory, so only new sessions have its models."


def is_worth_offering(seat: SessionController) -> bool:
    """Whether the model dialog should end with a way to connect one more provider."""
    if not (seat.view.can.models_refresh and seat.is_local):
        return False
    from craze.tui.connect.flow import unconnected

    try:
        return bool(unconnected())
    except Failure:
        return False


def connect(seat: SessionController) -> None:
    has_children = any(agent.info.status == "running" for agent in seat.view.model.agents.values())
    if seat.is_busy or has_children:
        seat.view.note("Finish or stop the running work first, then /connect.")
    elif not seat.is_local:
        seat.view.complain(
            "/connect: this session is on another machine; run craze auth login there"
        )
    else:
        seat.spawn(partial(_connect, seat))


async def _connect(seat: SessionController) -> None:
    from craze.tui.connect import flow

    try:
        outcome = await flow.connect(seat.stage)
    except Failure as error:
        raise Failure(f"/connect: {error}") from None
    for remark in outcome.remarks if outcome else ():
        seat.view.note(remark)
    if outcome and outcome.is_usable:
        seat.view.note(f"Connected {outcome.provider.name}. {await _refresh(seat)}")


async def _refresh(seat: SessionController) -> str:
    from craze.llm.models.files import native_dir

    try:
        refreshed = await seat.call(RefreshModels(str(native_dir())))
    except Refusal:
        return _NEW_SESSIONS_ONLY
    return (
        _ELSEWHERE
        if refreshed.same_dir is False
        else _NEWS.get(refreshed.status, _NEW_SESSIONS_ONLY)
    )

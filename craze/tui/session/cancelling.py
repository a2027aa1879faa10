"""Stopping what runs: Esc, and Ctrl+C."""

from contextlib import suppress
from functools import partial

import trio

from craze.tui.session.controller import SessionController
from protocol.control.commands import Cancel, Disarm, QueueClear
from protocol.control.errors import Refusal

_TWICE_SECONDS = 1


def cancel_turn(seat: SessionController) -> None:
    """The queue stays, and its head runs next."""
    seat.view.cancelling = seat.view.model.running
    # Naming the turn spares the next one, should this one end first.
    seat.order(partial(_cancel, seat, "" if seat.prompts_on_the_way else seat.view.model.turn.id))


def interrupt(seat: SessionController) -> None:
    now, earlier = trio.current_time(), seat.interrupted_at
    if seat.shell.running:
        seat.shell.running.cancel()
    elif (seat.is_busy or seat.view.card) and now - earlier > _TWICE_SECONDS:
        seat.interrupted_at, seat.view.confirming = now, None
        seat.view.cancelling = seat.view.model.running
        seat.order(partial(_cancel_everything, seat))
        seat.flash(f"{seat.keys.label('interrupt')} again ends the session")
    else:
        seat.leave("quit")


async def _cancel_everything(seat: SessionController) -> None:
    await seat.call(QueueClear())
    if (armed := seat.view.model.settings.send_now) and armed.armed:
        with suppress(Refusal):
            await seat.call(Disarm())
    await _cancel(seat, "")


async def _cancel(seat: SessionController, turn_id: str) -> None:
    try:
        await seat.call(Cancel(turn_id))
    except Refusal as refusal:
        seat.view.cancelling = False
        if refusal.code != "not_accepting":  # Which only says that the turn is already over.
            raise

"""`/btw`: asking beside the session, without leaving a trace in it."""

import os
from contextlib import suppress
from functools import partial

from craze.client.session import OutcomeUnknown
from craze.tui.session.controller import SessionController
from craze.tui.state.aside import Aside
from craze.tui.state.draft import Draft
from protocol.control.queries import AskAside, CancelAside
from protocol.errors import ExpectedError


def begin(seat: SessionController, question: str) -> None:
    seat.view.aside = Aside(draft=Draft.of(question))
    follow_up(seat)


def follow_up(seat: SessionController) -> None:
    aside = seat.view.aside
    if aside is None or not (question := aside.draft.text.strip()):
        return
    if aside.asking:
        seat.flash("still answering")
    elif aside.is_full:
        seat.flash("this thread is full")
    else:
        call = AskAside(os.urandom(6).hex(), question, aside.prior())
        aside.draft = Draft()
        aside.ask(call.aside_id, question, seat.stage.now())
        seat.spawn(partial(_ask, seat, aside, call))


def close(seat: SessionController) -> None:
    async def cancel(aside_id: str) -> None:
        with suppress(ExpectedError):
            await seat.call(CancelAside(aside_id))

    aside, seat.view.aside = seat.view.aside, None
    if aside and aside.asking:
        seat.spawn(partial(cancel, aside.asking))


async def _ask(seat: SessionController, aside: Aside, call: AskAside) -> None:
    try:
        if seat.view.aside is aside:
            aside.answer(await seat.call(call))
    except OutcomeUnknown:
        aside.fail("connection lost — ask again")
    except ExpectedError as error:
        aside.fail(str(error))

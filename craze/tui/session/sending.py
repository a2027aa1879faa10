"""Sending the draft: now, into the queue, or into the running turn."""

from functools import partial
from typing import Literal, TypeAlias

from craze.store.history import add_to_history
from craze.tui.session.controller import SessionController
from craze.tui.state.draft import Draft
from craze.tui.state.message import message_of
from craze.tui.text.spans import ClickTarget
from protocol.control import limits
from protocol.control.commands import Prompt
from protocol.control.errors import Refusal
from protocol.errors import ExpectedError
from protocol.text import size
from protocol.transcript import shell_context

Mode: TypeAlias = Literal["queue", "send_now", "interject"]
_BRIEFLY = {"queue_full": "queue full", "text_too_long": "message too long"}


def send_draft(seat: SessionController, mode: Mode = "queue") -> None:
    view, draft = seat.view, seat.view.draft
    if not draft.text.strip():
        return None
    if why := _objection(seat, mode):
        return seat.flash(why)
    if seat.order(partial(_deliver, seat, draft, mode, is_early=view.phase != "ready")):
        seat.remember(message_of(draft, images_as_paths=True).text)
        seat.prompts_on_the_way += 1
        view.draft, view.offers_plan = Draft(), False
        view.main_viewport.follow()
        if view.phase != "ready":
            view.held.append(draft)
            seat.touch()


async def send_ahead(seat: SessionController, text: str) -> None:
    """From within an order, so that it goes before the prompts that were typed since."""
    draft = Draft()
    draft.set(text)
    seat.prompts_on_the_way += 1
    seat.view.main_viewport.follow()
    await _deliver(seat, draft, "queue", is_early=False)


def send_strongly(seat: SessionController) -> None:
    """Join the running turn if the agent allows that, else offer to cancel it."""
    view = seat.view
    if not seat.is_busy or not view.draft.text.strip():
        send_draft(seat)
    elif not view.can.interject:
        view.confirming = ClickTarget("draft")
    else:
        is_own_turn = view.draft.text.split()[0] == "/compact" or not view.model.turn.id
        send_draft(seat, "queue" if is_own_turn else "interject")


def take_back_held(seat: SessionController) -> None:
    while seat.view.held:
        give_back(seat, seat.view.held.pop())


def give_back(seat: SessionController, draft: Draft) -> None:
    """Return a message that did not go, ahead of whatever was typed since."""
    if typed := seat.view.draft.text:
        draft.set(f"{draft.text}\n{typed}")
        draft.chips.update(seat.view.draft.chips)
    seat.view.draft = draft


def _objection(seat: SessionController, mode: Mode) -> str:
    view = seat.view
    if view.phase == "failed":
        return "the session did not start"
    if view.model.replaying:
        return "the session is still restoring"
    if view.attaching:
        return "an image is still being processed"
    if seat.is_busy and mode == "queue":
        if len(view.model.queue) >= limits.QUEUE_ROWS:
            return _BRIEFLY["queue_full"]
        if size(view.draft.text) > limits.QUEUED_TEXT:
            return _BRIEFLY["text_too_long"]
    return ""


async def _deliver(seat: SessionController, draft: Draft, mode: Mode, *, is_early: bool) -> None:
    try:
        if not is_early or await _released(seat, draft):
            if is_early:  # Its first line in the history may name no session to be purged with.
                add_to_history(message_of(draft, images_as_paths=True).text, seat.session_id)
            await _prompt(seat, draft, mode)
    finally:
        seat.prompts_on_the_way -= 1


async def _released(seat: SessionController, draft: Draft) -> bool:
    """Wait for the start. False if it failed, or if the user took the message back."""
    view = seat.view
    await seat.until(lambda: view.phase in ("ready", "failed"))
    if view.phase == "failed":
        take_back_held(seat)
    if not (view.held and view.held[0] is draft):
        return False
    del view.held[0]
    return True


async def _prompt(seat: SessionController, draft: Draft, mode: Mode) -> None:
    as_paths = mode == "interject" or not seat.view.can.prompt_images
    text, images = message_of(draft, images_as_paths=as_paths)
    # An agent knows a command only at the very start of a prompt.
    runs = () if text.startswith("/") else seat.shell.unsent
    try:
        await seat.call(Prompt(mode, shell_context.prepend(runs, text), images=images))
    except ExpectedError as error:
        reason = error.reason if isinstance(error, Refusal) else ""
        if reason in ("not_in_turn", "foreign_turn") and mode != "queue":
            return await _prompt(seat, draft, "queue")
        give_back(seat, draft)
        if reason not in _BRIEFLY:
            raise
        return seat.flash(_BRIEFLY[reason])
    seat.shell.unsent = tuple(run for run in seat.shell.unsent if run not in runs)

"""Handlers that send a prompt, and that cancel the running turn."""

from contextlib import suppress
from functools import partial

import trio

from craze.client.prompting import attaches_images, missed_its_turn, mode_for_now, remember_prompt
from craze.tui.events import Key
from craze.tui.session.controller import SessionController
from craze.tui.state.draft import Draft, append_draft, prompt_of
from craze.tui.state.slash import has_agents_commands, unknown_command
from craze.tui.text.spans import ClickTarget
from protocol.control import limits
from protocol.control.commands import Cancel, Disarm, Prompt, PromptMode, QueueClear
from protocol.control.errors import Refusal
from protocol.errors import ExpectedError
from protocol.text import size
from protocol.transcript import shell_context

_SHORT_REFUSALS = {"queue_full": "queue full", "text_too_long": "message too long"}
_TWICE_SECONDS = 1
_LISTING_SECONDS = 1.5


def send_draft(controller: SessionController, mode: PromptMode = "queue") -> None:
    """Send the draft and empty the composer. Before the session is ready, the prompt is held."""
    view, draft = controller.view, controller.view.draft
    if not draft.text.strip():
        return
    if why := _reason_not_to_send(controller, mode):
        controller.flash(why)
        return
    is_early = view.phase != "ready"
    # An agent lists its commands just after it starts, so at first an unknown one may be its own.
    may_list_more = is_early or not (has_agents_commands(view) or view.model.main.entries)
    if not may_list_more and _question_command(controller, draft):
        return
    is_checked = not may_list_more or draft.text.rstrip() == view.questioned
    if controller.enqueue(
        partial(_deliver, controller, draft, mode, is_early=is_early, is_checked=is_checked)
    ):
        controller.remember(prompt_of(draft, images_as_paths=True).text)
        controller.pending_prompts += 1
        view.draft, view.offers_plan = Draft(), False
        view.main_viewport.follow()
        if is_early:
            view.held.append(draft)
            controller.invalidate()


async def send_ahead(controller: SessionController, text: str) -> None:
    """Send `text` from inside an enqueued job, ahead of the prompts enqueued since."""
    controller.pending_prompts += 1
    controller.view.main_viewport.follow()
    await _deliver(controller, Draft.of(text), "queue", is_early=False)


def send_draft_now(controller: SessionController) -> None:
    """Send the draft into the running turn, or offer to cancel it if the agent cannot take it."""
    view = controller.view
    if not controller.is_busy or not view.draft.text.strip():
        send_draft(controller)
    elif (mode := mode_for_now(view.draft.text, view.can, view.model)) == "send_now":
        view.confirming = ClickTarget("draft")
    else:
        send_draft(controller, mode)


def restore_held(controller: SessionController) -> None:
    """Move the prompts that wait for the session's start back into the composer."""
    while controller.view.held:
        restore_draft(controller, controller.view.held.pop())


def restore_draft(controller: SessionController, draft: Draft) -> None:
    """Put a prompt that was not sent back into the composer, ahead of any newer text."""
    if controller.view.draft.text:
        append_draft(draft, controller.view.draft)
    controller.view.draft = draft


def _reason_not_to_send(controller: SessionController, mode: PromptMode) -> str | None:
    view = controller.view
    if view.phase == "failed":
        return "the session did not start"
    if view.model.replaying:
        return "the session is still restoring"
    if view.attaching:
        return "an image is still being processed"
    if controller.is_busy and mode == "queue":
        if len(view.model.queue) >= limits.QUEUE_ROWS:
            return _SHORT_REFUSALS["queue_full"]
        if size(view.draft.text) > limits.QUEUED_TEXT:
            return _SHORT_REFUSALS["text_too_long"]
    return None


async def _deliver(
    controller: SessionController,
    draft: Draft,
    mode: PromptMode,
    *,
    is_early: bool,
    is_checked: bool = True,
) -> None:
    try:
        if is_early:
            if not await _wait_for_start(controller, draft):
                return
            # Saved again under the session's id, so that a purge erases it.
            remember_prompt(prompt_of(draft, images_as_paths=True).text, controller.session_id)
        if is_checked or await _is_known_in_time(controller, draft):
            await _prompt(controller, draft, mode)
    finally:
        controller.pending_prompts -= 1


async def _is_known_in_time(controller: SessionController, draft: Draft) -> bool:
    """Give the agent a moment to list the draft's command. If it does not, put the draft back."""
    view = controller.view
    with trio.move_on_after(_LISTING_SECONDS):
        await controller.until(
            lambda: has_agents_commands(view) or not unknown_command(view, draft.text)
        )
    if is_unknown := _question_command(controller, draft):
        restore_draft(controller, draft)
    return not is_unknown


def _question_command(controller: SessionController, draft: Draft) -> bool:
    """If the draft begins with an unknown command, say so, once, and return True."""
    view, text = controller.view, draft.text.rstrip()
    if text == view.questioned or not (unknown := unknown_command(view, text)):
        return False
    view.questioned = text
    view.note(f"{unknown} {controller.keys.label('send')} again sends it to the agent")
    view.main_viewport.follow()
    return True


async def _wait_for_start(controller: SessionController, draft: Draft) -> bool:
    """Wait until the session is ready. Return False if it failed or the user withdrew `draft`."""
    view = controller.view
    await controller.until(lambda: view.phase in ("ready", "failed"))
    if view.phase == "failed":
        restore_held(controller)
    if not (view.held and view.held[0] is draft):
        return False
    del view.held[0]
    return True


async def _prompt(controller: SessionController, draft: Draft, mode: PromptMode) -> None:
    """Send the prompt. If the turn that it was meant for is over, queue it instead."""
    as_paths = not attaches_images(controller.view.can, mode)
    text, images = prompt_of(draft, images_as_paths=as_paths)
    # Shell results would go first, and an agent sees a command only at the very start.
    runs = () if text.startswith("/") else controller.shell.unsent
    try:
        await controller.call(Prompt(mode, shell_context.prepend(runs, text), images=images))
    except ExpectedError as error:
        if missed_its_turn(error, mode):
            await _prompt(controller, draft, "queue")
            return
        restore_draft(controller, draft)
        reason = error.reason if isinstance(error, Refusal) else ""
        if reason not in _SHORT_REFUSALS:
            raise
        controller.flash(_SHORT_REFUSALS[reason])
        return
    controller.shell.unsent = tuple(run for run in controller.shell.unsent if run not in runs)


def answer_confirmation(controller: SessionController, key: Key) -> None:
    """Answer "cancel the running turn and send?". Enter agrees, and any other key declines."""
    asked, controller.view.confirming = controller.view.confirming, None
    if asked and controller.keys.means(key, "send"):
        if asked.kind == "draft":
            send_draft(controller, "send_now")
        else:
            controller.send(Prompt("send_now", from_row=asked.id))


def cancel_turn(controller: SessionController) -> None:
    """Cancel the running turn. The queue is kept, so its first prompt runs next."""
    view = controller.view
    view.cancelling = view.model.running
    # The call names the turn, so that it cannot cancel the next one if this one ends first.
    turn_id = "" if controller.pending_prompts else view.model.turn.id
    controller.enqueue(partial(_cancel, controller, turn_id))


def interrupt(controller: SessionController) -> None:
    """Handle Ctrl+C: stop a `!` command, else cancel the turn and the queue, else quit."""
    now, earlier = trio.current_time(), controller.interrupted_at
    if controller.shell.running:
        controller.shell.running.cancel()
    elif (controller.is_busy or controller.view.card) and now - earlier > _TWICE_SECONDS:
        controller.interrupted_at, controller.view.confirming = now, None
        controller.view.cancelling = controller.view.model.running
        controller.enqueue(partial(_cancel_everything, controller))
        controller.flash(f"{controller.keys.label('interrupt')} again ends the session")
    else:
        controller.leave("quit")


async def _cancel_everything(controller: SessionController) -> None:
    await controller.call(QueueClear())
    if (armed := controller.view.model.settings.send_now) and armed.armed:
        with suppress(Refusal):
            await controller.call(Disarm())
    await _cancel(controller, "")


async def _cancel(controller: SessionController, turn_id: str) -> None:
    try:
        await controller.call(Cancel(turn_id))
    except Refusal as refusal:
        controller.view.cancelling = False
        if refusal.code != "not_accepting":  # That one means the turn is already over.
            raise

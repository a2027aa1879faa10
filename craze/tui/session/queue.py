"""Handlers for the prompts that wait in the queue or were never sent: edit, move, send, remove."""

from collections.abc import Callable
from functools import partial

from craze.tui.session.controller import SessionController
from craze.tui.session.turns import restore_draft
from craze.tui.state.draft import Draft, prompt_of
from craze.tui.state.session_view import RowEdit
from craze.tui.text.spans import ClickTarget
from protocol.control.commands import Prompt, QueueEdit, QueueMove, QueueRemove
from protocol.control.errors import Refusal
from protocol.control.events import Row
from protocol.transcript import shell_context


def queue_row_actions(
    controller: SessionController, row_id: str
) -> dict[str, Callable[[], object]]:
    """Return the handlers for one queued or unsent prompt, by action name."""
    row = next((row for row in controller.view.model.queue if row.id == row_id), None)
    if any(each.id == row_id for each in controller.view.unsent):
        return {
            "unsent_send": partial(controller.send, Prompt("queue", from_row=row_id)),
            "unsent_remove": partial(controller.send, QueueRemove(row_id)),
        }
    if row is None:
        return {}
    return {
        "queue_edit": partial(_begin_edit, controller, row),
        "queue_send": partial(_send_row_now, controller, row.id),
        "queue_remove": partial(_remove, controller, row),
        "queue_earlier": partial(_move, controller, row, -1),
        "queue_later": partial(_move, controller, row, 1),
    }


def unsent_actions(controller: SessionController) -> dict[str, Callable[[], object]]:
    """Return the key handlers for the oldest unsent prompt. Only the mouse reaches the others."""
    unsent = controller.view.unsent
    return queue_row_actions(controller, unsent[0].id) if unsent else {}


def save_edit(controller: SessionController, *, then_send: bool = False) -> None:
    view, draft = controller.view, controller.view.draft
    assert view.editing
    row = view.editing.row
    drop_edit(controller)
    if not draft.text.strip():
        controller.send(QueueRemove(row.id))
        return
    controller.enqueue(partial(_save_edit, controller, row, draft, then_send))


def drop_edit(controller: SessionController) -> None:
    """Stop editing a queued prompt, and bring back the draft that it displaced."""
    if editing := controller.view.editing:
        controller.view.draft, controller.view.editing = editing.displaced, None


def _begin_edit(controller: SessionController, row: Row) -> None:
    drop_edit(controller)
    view = controller.view
    view.editing, view.focus = RowEdit(row, view.draft), None
    view.draft = Draft.of(shell_context.strip(row.text))


async def _save_edit(
    controller: SessionController, row: Row, draft: Draft, then_send: bool
) -> None:
    context = row.text.removesuffix(shell_context.strip(row.text))
    text = context + prompt_of(draft, images_as_paths=True).text
    try:
        await controller.call(QueueEdit(row.id, text, row.version))
    except Refusal as refusal:
        restore_draft(controller, draft)
        controller.flash("message too long" if refusal.reason == "text_too_long" else str(refusal))
        return
    if then_send:
        _send_row_now(controller, row.id)


def _send_row_now(controller: SessionController, row_id: str) -> None:
    if controller.is_busy:
        controller.view.confirming = ClickTarget("queue", row_id)
    else:
        controller.send(Prompt("queue", from_row=row_id))


def _remove(controller: SessionController, row: Row) -> None:
    view = controller.view
    at, rest = view.model.queue.index(row), [each for each in view.model.queue if each != row]
    if view.focus:
        view.focus = ClickTarget("queue", rest[min(at, len(rest) - 1)].id) if rest else None
    controller.send(QueueRemove(row.id))


def _move(controller: SessionController, row: Row, step: int) -> None:
    async def move() -> None:
        # The position is read when the job runs, so that two quick presses move the row twice.
        ids = [each.id for each in controller.view.model.queue]
        if row.id in ids and 0 <= (position := ids.index(row.id) + step) < len(ids):
            await controller.call(QueueMove(row.id, position))

    if controller.view.can.queue_move:
        controller.enqueue(move)

"""Acting on queued messages: edit, remove, reorder, and send now."""

from collections.abc import Callable
from functools import partial

from craze.tui.events import Key
from craze.tui.session.controller import SessionController
from craze.tui.session.sending import give_back, send_draft
from craze.tui.state.draft import Draft
from craze.tui.state.message import message_of
from craze.tui.state.view import RowEdit
from craze.tui.text.spans import ClickTarget
from protocol.control.commands import Prompt, QueueEdit, QueueMove, QueueRemove
from protocol.control.errors import Refusal
from protocol.control.events import Row
from protocol.transcript import shell_context


def row_actions(seat: SessionController, row_id: str) -> dict[str, Callable[[], object]]:
    row = next((row for row in seat.view.model.queue if row.id == row_id), None)
    if any(each.id == row_id for each in seat.view.unsent):
        return {
            "unsent_send": partial(seat.send, Prompt("queue", from_row=row_id)),
            "unsent_remove": partial(seat.send, QueueRemove(row_id)),
        }
    if row is None:
        return {}
    return {
        "queue_edit": partial(_begin_edit, seat, row),
        "queue_send": partial(_send_now, seat, row.id),
        "queue_remove": partial(_remove, seat, row),
        "queue_earlier": partial(_move, seat, row, -1),
        "queue_later": partial(_move, seat, row, 1),
    }


def unsent_actions(seat: SessionController) -> dict[str, Callable[[], object]]:
    """The keys act on the oldest unsent prompt, and a click on any."""
    return row_actions(seat, seat.view.unsent[0].id) if seat.view.unsent else {}


def save_edit(seat: SessionController, *, then_send: bool = False) -> None:
    view, draft = seat.view, seat.view.draft
    assert view.editing
    row = view.editing.row
    drop_edit(seat)
    if not draft.text.strip():
        return seat.send(QueueRemove(row.id))
    seat.order(partial(_save, seat, row, draft, then_send))


def drop_edit(seat: SessionController) -> None:
    if editing := seat.view.editing:
        seat.view.draft, seat.view.editing = editing.displaced, None


def answer_confirmation(seat: SessionController, key: Key) -> None:
    """Enter agrees to cancel the turn. Any other key declines, and nothing is lost."""
    asked, seat.view.confirming = seat.view.confirming, None
    if asked and seat.keys.means(key, "send"):
        if asked.kind == "draft":
            send_draft(seat, "send_now")
        else:
            seat.send(Prompt("send_now", from_row=asked.id))


def _begin_edit(seat: SessionController, row: Row) -> None:
    drop_edit(seat)
    view = seat.view
    view.editing, view.focus = RowEdit(row, view.draft), None
    view.draft = Draft.of(shell_context.strip(row.text))


async def _save(seat: SessionController, row: Row, draft: Draft, then_send: bool) -> None:
    context = row.text.removesuffix(shell_context.strip(row.text))
    text = context + message_of(draft, images_as_paths=True).text
    try:
        await seat.call(QueueEdit(row.id, text, row.version))
    except Refusal as refusal:
        give_back(seat, draft)
        return seat.flash("message too long" if refusal.reason == "text_too_long" else str(refusal))
    if then_send:
        _send_now(seat, row.id)


def _send_now(seat: SessionController, row_id: str) -> None:
    if seat.is_busy:
        seat.view.confirming = ClickTarget("queue", row_id)
    else:
        seat.send(Prompt("queue", from_row=row_id))


def _remove(seat: SessionController, row: Row) -> None:
    view = seat.view
    at, rest = view.model.queue.index(row), [each for each in view.model.queue if each != row]
    if view.focus:
        view.focus = ClickTarget("queue", rest[min(at, len(rest) - 1)].id) if rest else None
    seat.send(QueueRemove(row.id))


def _move(seat: SessionController, row: Row, step: int) -> None:
    async def move() -> None:
        # Looked up only now, so that two quick presses move it twice.
        ids = [each.id for each in seat.view.model.queue]
        if row.id in ids and 0 <= (position := ids.index(row.id) + step) < len(ids):
            await seat.call(QueueMove(row.id, position))

    if seat.view.can.queue_move:
        seat.order(move)

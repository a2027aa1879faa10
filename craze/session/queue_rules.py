"""The rules of the prompt queue. Each change gives the new rows and the events that tell of it."""

from dataclasses import replace
from typing import TypeAlias

from protocol.control import limits
from protocol.control.errors import Refusal
from protocol.control.events import QueueChange, QueueEvent, Row
from protocol.control.results import Check
from protocol.frozen import frozen
from protocol.text import size
from protocol.times import Time


@frozen
class QueueState:
    waiting: tuple[Row, ...] = ()
    issued: int = 0


Change: TypeAlias = tuple[QueueState, tuple[QueueEvent, ...]]


@frozen(kw_only=True)
class AtTurnEnd:
    """What the end of a turn asks of the queue, in the order in which it is done."""

    unused_interjections: tuple[str, ...] = ()
    put_back: Row | None = None
    restored: tuple[Row, ...] = ()
    """An earlier host's queue. Its rows go to the front, under new ids."""
    take_row: str = ""
    take_head: bool = False
    """Take the first row, unless `take_row` was found."""
    clear: bool = False


def add(
    rows: QueueState, text: str, images: tuple[str, ...], now: Time, check: Check | None = None
) -> Change:
    _require_valid_text(text)
    if len(rows.waiting) >= limits.QUEUE_ROWS:
        raise Refusal("queue_full", f"the queue is full: it holds {limits.QUEUE_ROWS} prompts")
    row = Row(f"q-{rows.issued + 1}", text, now, images=images, check=check)
    return QueueState((*rows.waiting, row), rows.issued + 1), (
        QueueEvent(row, "queued", len(rows.waiting)),
    )


def edit(rows: QueueState, row_id: str, text: str, expected_version: int | None) -> Change:
    position = _position(rows, row_id)
    old = rows.waiting[position]
    if expected_version not in (None, old.version):
        raise Refusal("stale_version", f"{row_id} has changed since it was read")
    _require_valid_text(text)
    check = old.check and replace(old.check, alone=False)  # The new text is meant for the agent.
    return _replaced(rows, position, replace(old, text=text, version=old.version + 1, check=check))


def add_check(rows: QueueState, row_id: str, check: Check) -> Change:
    position = _position(rows, row_id)
    old = rows.waiting[position]
    return _replaced(rows, position, replace(old, check=one_check(old.check, check)))


def one_check(held: Check | None, wanted: Check) -> Check:
    """The check that a prompt has after `wanted` is added. A second, different one is refused."""
    if held and held.command != wanted.command:
        raise Refusal("bad_request", "that prompt has another check")
    return held or wanted


def remove(rows: QueueState, row_id: str, change: QueueChange = "removed") -> Change:
    position = _position(rows, row_id)
    waiting = rows.waiting[:position] + rows.waiting[position + 1 :]
    return replace(rows, waiting=waiting), (QueueEvent(rows.waiting[position], change, position),)


def move(rows: QueueState, row_id: str, position: int) -> Change:
    rest, (event,) = remove(rows, row_id)
    position = min(position, len(rest.waiting))
    waiting = (*rest.waiting[:position], event.queue, *rest.waiting[position:])
    return replace(rows, waiting=waiting), (QueueEvent(event.queue, "moved", position),)


def clear(rows: QueueState) -> Change:
    return replace(rows, waiting=()), tuple(QueueEvent(row, "removed") for row in rows.waiting)


def settle(rows: QueueState, change: AtTurnEnd, now: Time) -> Change:
    """Carry out `change`. The rows that it adds were accepted before, so no limit applies."""
    added = (*(Row("", text, now) for text in change.unused_interjections), *change.restored)
    fresh = [replace(row, id=f"q-{n}") for n, row in enumerate(reversed(added), rows.issued + 1)]
    returned = [*fresh, *filter(None, [change.put_back])]
    rows = QueueState((*reversed(returned), *rows.waiting), rows.issued + len(fresh))
    events: tuple[QueueEvent, ...] = ()
    if change.clear:
        rows, events = clear(rows)
    elif any(row.id == change.take_row for row in rows.waiting):
        rows, events = remove(rows, change.take_row, "sent")
    elif change.take_head and rows.waiting:
        rows, events = remove(rows, rows.waiting[0].id, "sent")
    return rows, (*(QueueEvent(row, "queued") for row in returned), *events)


def unknown_row(row_id: str) -> Refusal:
    return Refusal("unknown_row", f"no queued prompt {row_id[:64]}")


def _replaced(rows: QueueState, position: int, new: Row) -> Change:
    waiting = (*rows.waiting[:position], new, *rows.waiting[position + 1 :])
    return replace(rows, waiting=waiting), (QueueEvent(new, "edited", position),)


def _position(rows: QueueState, row_id: str) -> int:
    for position, row in enumerate(rows.waiting):
        if row.id == row_id:
            return position
    raise unknown_row(row_id)


def _require_valid_text(text: str) -> None:
    if not text.strip():
        raise Refusal("bad_request", "the prompt is empty")
    if size(text) > limits.QUEUED_TEXT:
        raise Refusal("text_too_long", f"a queued prompt is at most {limits.QUEUED_TEXT >> 10} KiB")

"""The queue actor. It owns the waiting prompts, does no I/O, and hears only from the session."""

from typing import TypeAlias, assert_never

from actors import Mailbox, Ref, Reply, Started
from craze.session import queue_rules as rules
from protocol.control.commands import (
    AddCheck,
    QueueAdd,
    QueueClear,
    QueueCommand,
    QueueEdit,
    QueueMove,
    QueueRemove,
)
from protocol.control.errors import Refusal
from protocol.control.events import QueueEvent
from protocol.control.results import Check
from protocol.frozen import frozen
from protocol.times import Time


@frozen
class Enqueue:
    text: str
    images: tuple[str, ...]
    check: Check | None = None


@frozen
class Take:
    row_id: str


QueueOrder: TypeAlias = QueueCommand | AddCheck | Enqueue | Take | rules.Settlement


@frozen
class ChangeQueue:
    events: Reply[tuple[QueueEvent, ...]]
    order: QueueOrder
    now: Time


async def run_queue(started: Started[Ref[ChangeQueue]]) -> None:
    rows = rules.QueueState()
    with Mailbox[ChangeQueue](1) as mailbox:
        started(mailbox.ref)
        async for message in mailbox:
            try:
                rows, events = _apply(rows, message.order, message.now)
            except Refusal as refusal:
                message.events.refuse(refusal)
            else:
                message.events.send(events)


def _apply(rows: rules.QueueState, order: QueueOrder, now: Time) -> rules.Change:
    match order:
        case Enqueue():
            return rules.add(rows, order.text, order.images, now, order.check)
        case AddCheck():
            return rules.add_check(rows, order.row_id, order.check)
        case QueueAdd():
            return rules.add(rows, order.text, (), now)
        case QueueEdit():
            return rules.edit(rows, order.row_id, order.text, order.expected_version)
        case QueueRemove():
            return rules.remove(rows, order.row_id)
        case Take():
            return rules.remove(rows, order.row_id, "sent")
        case QueueMove():
            return rules.move(rows, order.row_id, order.position)
        case QueueClear():
            return rules.clear(rows)
        case rules.Settlement():
            return rules.settle(rows, order, now)
        case _:
            assert_never(order)

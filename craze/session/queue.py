"""The queue actor. It owns the waiting prompts, does no I/O, and serves only the session."""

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
class TakeRow:
    row_id: str


QueueOp: TypeAlias = QueueCommand | AddCheck | Enqueue | TakeRow | rules.AtTurnEnd


@frozen
class ChangeQueue:
    events: Reply[tuple[QueueEvent, ...]]
    op: QueueOp
    now: Time


async def run_queue(started: Started[Ref[ChangeQueue]]) -> None:
    rows = rules.QueueState()
    with Mailbox[ChangeQueue](1) as mailbox:
        started(mailbox.ref)
        async for message in mailbox:
            try:
                rows, events = _apply(rows, message.op, message.now)
            except Refusal as refusal:
                message.events.refuse(refusal)
            else:
                message.events.send(events)


def _apply(rows: rules.QueueState, op: QueueOp, now: Time) -> rules.Change:
    match op:
        case Enqueue():
            return rules.add(rows, op.text, op.images, now, op.check)
        case AddCheck():
            return rules.add_check(rows, op.row_id, op.check)
        case QueueAdd():
            return rules.add(rows, op.text, (), now)
        case QueueEdit():
            return rules.edit(rows, op.row_id, op.text, op.expected_version)
        case QueueRemove():
            return rules.remove(rows, op.row_id)
        case TakeRow():
            return rules.remove(rows, op.row_id, "sent")
        case QueueMove():
            return rules.move(rows, op.row_id, op.position)
        case QueueClear():
            return rules.clear(rows)
        case rules.AtTurnEnd():
            return rules.settle(rows, op, now)
        case _:
            assert_never(op)

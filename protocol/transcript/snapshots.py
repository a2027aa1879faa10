"""Takes a snapshot of a model within a byte budget, and restores a model from one."""

import math
from collections.abc import Iterator
from dataclasses import replace

from protocol import json_text
from protocol.codec import encode
from protocol.control.errors import Refusal
from protocol.control.snapshot import Settings, Snapshot, TranscriptSnapshot
from protocol.transcript.clipping import clipped, clipped_and_flagged, clipped_settings
from protocol.transcript.model import SessionModel, with_truncated_flags
from protocol.transcript.retention import STANDARD, Retention, weigh
from protocol.transcript.transcript import Slot, Transcript


class _Window:
    """The newest entries of one transcript that a snapshot has room for.

    It starts with every entry left out, and keeps count of its encoded size as it widens.
    """

    def __init__(self, transcript: Transcript, base: TranscriptSnapshot) -> None:
        """`base` has the members that a transcript does not know of itself."""
        self._slots = transcript.slots()
        self._open_kind = transcript.open_kind
        last = self._slots[-1].entry if self._slots else None
        self._state = replace(
            base,
            stream_open=bool(self._open_kind),
            tail_cut=bool(last and last.streaming and last.cut),
            trimmed=transcript.trimmed,
            compacting=transcript.compacting,
        )
        self._dropped = len(self._slots)
        self._item_bytes = sum(map(_placeholder_bytes, self._slots))
        self._size = self._frame_bytes(self._dropped) + self._item_bytes

    def widen(self, room: float) -> int | None:
        """Add the next older entry if it fits `room`, and return the bytes that this adds."""
        if not self._dropped or (slot := self._slots[self._dropped - 1]).entry is None:
            return None
        item_bytes = self._item_bytes + len(encode(slot.entry)) + 1 - _placeholder_bytes(slot)
        added = self._frame_bytes(self._dropped - 1) + item_bytes - self._size
        if added > room:
            return None
        self._dropped -= 1
        self._item_bytes = item_bytes
        self._size += added
        return added

    def fill(self, room: int) -> int:
        """Widen until an entry does not fit, and return the room that is left."""
        while (added := self.widen(room)) is not None:
            room -= added
        return room

    def snapshot(self) -> TranscriptSnapshot:
        return replace(
            self._flags(self._dropped),
            omitted=tuple(map(_placeholder, self._slots[: self._dropped])),
            entries=tuple(slot.entry for slot in self._slots[self._dropped :] if slot.entry),
        )

    def _flags(self, dropped: int) -> TranscriptSnapshot:
        omitted_run = self._open_kind if dropped == len(self._slots) else ""
        return replace(self._state, windowed=dropped > 0, dropped=dropped, omitted_run=omitted_run)

    def _frame_bytes(self, dropped: int) -> int:
        """The size without the items of the two lists, each of which counts with one comma."""
        flags = encode(self._flags(dropped))
        lists = len('"omitted":[]') if dropped else 0
        lists += len('"entries":[]') if dropped < len(self._slots) else 0
        spare_comma = 1 if lists and flags == b"{}" else 0
        return len(flags) + lists - spare_comma


def _placeholder(slot: Slot) -> tuple[object, ...]:
    return (slot.weight, slot.tool_id) if slot.tool_id else (slot.weight,)


def _placeholder_bytes(slot: Slot) -> int:
    return len(json_text.dumps(_placeholder(slot))) + 1


def take_snapshot(model: SessionModel, budget: int, agent_id: str = "") -> Snapshot:
    """As much of `model` as encodes to `budget` bytes, with `agent_id`'s entries served first.

    Raises `Refusal` for an unknown `agent_id`, or if even the state and the newest entry of the
    main transcript do not fit.
    """
    if agent_id and agent_id not in model.subs:
        raise Refusal("unknown_subagent", f"no sub-agent {agent_id[:64]}")
    todo_state = TranscriptSnapshot(todo_planned=model.todo_planned, todo_done=model.todo_done)
    main = _Window(model.main, todo_state)
    main.widen(math.inf)
    subs = {name: _Window(sub, TranscriptSnapshot(id=name)) for name, sub in model.subs.items()}
    mandatory, room = _fitted(_with_windows(_state(model), main, subs), budget)
    for window in ([subs[agent_id]] if agent_id else []) + [main, *subs.values()]:
        room = window.fill(room)
    return _with_windows(mandatory, main, subs)


def _state(model: SessionModel) -> Snapshot:
    queue, todos = clipped(tuple(model.queue)), clipped(model.todos)
    return Snapshot(
        incarnation=model.incarnation,
        seq=model.seq,
        main=TranscriptSnapshot(),
        settings=clipped_settings(model.settings),
        turn=clipped_and_flagged(model.turn),
        replaying=model.replaying,
        queue=queue,
        truncated_queue=tuple(
            row.id
            for row, whole in zip(queue, model.queue, strict=True)
            if row != whole or row.id in model.truncated_queue
        ),
        asks=tuple(clipped_and_flagged(ask) for ask in model.asks.values()),
        ended=model.ended,
        todos=todos,
        todos_truncated=model.todos_truncated or todos != model.todos,
        agents=tuple(clipped_and_flagged(row) for row in model.agents.values()),
        finish_seq=model.finish_seq,
        local=model.local,
    )


def _with_windows(state: Snapshot, main: _Window, subs: dict[str, _Window]) -> Snapshot:
    return replace(state, main=main.snapshot(), subs=tuple(sub.snapshot() for sub in subs.values()))


def _fitted(mandatory: Snapshot, budget: int) -> tuple[Snapshot, int]:
    """The first form of `mandatory` that fits, and the room that it leaves."""
    for settings in _shrinking(mandatory.settings):
        snapshot = replace(mandatory, settings=settings)
        if (needed := len(encode(snapshot))) <= budget:
            return snapshot, budget - needed
    raise Refusal("snapshot_too_large", f"a snapshot needs {needed} bytes; the budget is {budget}")


def _shrinking(settings: Settings) -> Iterator[Settings]:
    yield settings
    if settings.slash:
        yield with_truncated_flags(replace(settings, slash=None), {"slash": True})
    yield with_truncated_flags(replace(settings, slash=None), {"slash": False})


def restore(
    snapshot: Snapshot,
    *,
    ask_cards: bool = True,
    plan_cards: bool = True,
    retention: Retention = STANDARD,
) -> SessionModel:
    """A model that folds later events exactly as the one that `snapshot` was taken from."""
    model = SessionModel(
        snapshot.incarnation, ask_cards=ask_cards, plan_cards=plan_cards, retention=retention
    )
    model.seq, model.local = snapshot.seq, snapshot.local
    model.settings, model.turn = snapshot.settings, snapshot.turn
    model.replaying = snapshot.replaying
    model.queue, model.truncated_queue = list(snapshot.queue), set(snapshot.truncated_queue)
    model.asks, model.ended = {ask.id: ask for ask in snapshot.asks}, snapshot.ended
    model.todos, model.todos_truncated = snapshot.todos, snapshot.todos_truncated
    model.todo_planned, model.todo_done = snapshot.main.todo_planned, snapshot.main.todo_done
    model.agents = {row.info.id: row for row in snapshot.agents}
    model.finish_seq = snapshot.finish_seq
    _refill(model.main, snapshot.main, retention.main.run)
    for sub in snapshot.subs:
        _refill(model.child(sub.id), sub, retention.child.run)
    return model


def _refill(transcript: Transcript, saved: TranscriptSnapshot, run_limit: int) -> None:
    for item in saved.omitted:
        transcript.push(_placeholder_slot(item))
    for entry in saved.entries:
        weight = run_limit if entry.cut else weigh(entry)
        transcript.push(Slot(entry, weight, entry.tool.id if entry.tool else ""))
    if saved.entries:
        transcript.open_kind = saved.entries[-1].kind if saved.stream_open else ""
    elif saved.omitted:
        transcript.open_kind = saved.omitted_run
    transcript.trimmed = saved.trimmed or (saved.windowed and not saved.omitted)
    transcript.compacting = saved.compacting


def _placeholder_slot(item: tuple[object, ...]) -> Slot:
    match item:
        case (int(weight), str(tool_id), *_):
            return Slot(None, weight, tool_id)
        case (int(weight), *_):
            return Slot(None, weight)
    return Slot(None, 0)

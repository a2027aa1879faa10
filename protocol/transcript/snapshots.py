"""A model to a snapshot that fits a budget, and back."""

import math
from collections.abc import Iterator
from dataclasses import replace

from protocol.codec import encode
from protocol.control.errors import Refusal
from protocol.control.snapshot import Settings, Snapshot, TranscriptSnapshot
from protocol.transcript.clipping import clipped, clipped_and_flagged, clipped_settings
from protocol.transcript.model import SessionModel
from protocol.transcript.retention import STANDARD, Retention, weigh
from protocol.transcript.sections import flagged
from protocol.transcript.slots import Slot
from protocol.transcript.transcript import Transcript
from protocol.transcript.window import Window


def take_snapshot(model: SessionModel, budget: int, agent_id: str = "") -> Snapshot:
    """As much of `model` as encodes to `budget` bytes, with `agent_id`'s entries served first.

    Raises `Refusal` for an unknown `agent_id`, or if even the state and the newest entry of the
    main transcript do not fit.
    """
    if agent_id and agent_id not in model.subs:
        raise Refusal("unknown_subagent", f"no sub-agent {agent_id[:64]}")
    todo_state = TranscriptSnapshot(todo_planned=model.todo_planned, todo_done=model.todo_done)
    main = Window(model.main, todo_state)
    main.widen(math.inf)
    subs = {name: Window(sub, TranscriptSnapshot(id=name)) for name, sub in model.subs.items()}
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


def _with_windows(state: Snapshot, main: Window, subs: dict[str, Window]) -> Snapshot:
    return replace(state, main=main.snapshot(), subs=tuple(sub.snapshot() for sub in subs.values()))


def _fitted(mandatory: Snapshot, budget: int) -> tuple[Snapshot, int]:
    """The first form of `mandatory` that fits, and the room that it leaves."""
    for settings in _ever_smaller(mandatory.settings):
        snapshot = replace(mandatory, settings=settings)
        if (needed := len(encode(snapshot))) <= budget:
            return snapshot, budget - needed
    raise Refusal("snapshot_too_large", f"a snapshot needs {needed} bytes; the budget is {budget}")


def _ever_smaller(settings: Settings) -> Iterator[Settings]:
    yield settings
    if settings.slash:
        yield flagged(replace(settings, slash=None), {"slash": True})
    yield flagged(replace(settings, slash=None), {"slash": False})


def restore(
    snapshot: Snapshot,
    *,
    ask_cards: bool = True,
    plan_cards: bool = True,
    retention: Retention = STANDARD,
) -> SessionModel:
    """A model that goes on from `snapshot` as the one that it was taken from does."""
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
        transcript.push(_placeholder(item))
    for entry in saved.entries:
        weight = run_limit if entry.cut else weigh(entry)
        transcript.push(Slot(entry, weight, entry.tool.id if entry.tool else ""))
    if saved.entries:
        transcript.open_kind = saved.entries[-1].kind if saved.stream_open else ""
    elif saved.omitted:
        transcript.open_kind = saved.omitted_run
    transcript.trimmed = saved.trimmed or (saved.windowed and not saved.omitted)
    transcript.compacting = saved.compacting


def _placeholder(item: tuple[object, ...]) -> Slot:
    match item:
        case (int(weight), str(tool_id), *_):
            return Slot(None, weight, tool_id)
        case (int(weight), *_):
            return Slot(None, weight)
    return Slot(None, 0)

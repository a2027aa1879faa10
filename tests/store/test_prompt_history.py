"""What a load takes from the journals is what folding all of them would leave."""

from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from craze.store import journal_reader
from craze.store.earlier_runs import earlier_runs, session_runs
from craze.store.journal_events import EventReader
from craze.system.redaction import NO_KEYS, Redactor
from protocol.control import events as ev
from protocol.control.asks import AskEnd, Plan
from protocol.control.snapshot import CurrentTurn, Settings
from protocol.control.tools import Tool
from protocol.transcript.history import History
from protocol.transcript.model import SessionModel
from protocol.transcript.retention import Bounds, Retention
from tests.fleet.journals import WrittenRun, replay
from tests.protocol.transcript import script

TEXTS = ("a", 'é"\n', "😀😀", '\\","text":"x"}}\n', "x" * 30)
CONTENT = [
    *(kind(text) for kind in (ev.TextEvent, ev.ThoughtEvent) for text in TEXTS),
    *(ev.ToolEvent(Tool(name, title=text)) for name in "ab" for text in TEXTS[:2]),
]
EVENTS = [
    *CONTENT,
    *(replace(event, agent="s") for event in CONTENT),
    script.started("hi"),
    ev.DoneEvent("cancelled"),
    ev.NoticeEvent(ev.Notice("again", retracts=3)),
    ev.PlanEvent(Plan("c", plan="steps")),
    ev.AskEndEvent(AskEnd("c", outcome="answered", accepted=True)),
    script.queue("queued", "a", 0),
]
SHORT_RUNS = Retention(Bounds(999, 10**6, run=50), Bounds(999, 10**6, run=20))


def entries_of(model):
    """Without the names that a load changes."""
    for transcript in (model.main, model.child("s")):
        transcript.close("")
    return [
        replace(entry, id="", tool=entry.tool and replace(entry.tool, id=""))
        for entry in (*model.main.entries, *model.child("s").entries)
    ]


def loaded(session_id="shop", last="", redactor=NO_KEYS):
    history, problems = earlier_runs(session_runs("/srv/shop", session_id), last).history()
    model = SessionModel()
    model.fold(1, script.replay("start"))
    model.fold_history(history, redactor.within)
    return model, problems


def texts(model):
    return [entry.tool.status if entry.tool else entry.text for entry in model.main.entries]


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(st.randoms(use_true_random=True), st.sampled_from([50, 700, 10**6]))
def test_reading_from_either_end_folds_as_every_event_would(monkeypatch, random, block_bytes):
    monkeypatch.setattr(journal_reader, "BLOCK_BYTES", block_bytes)
    events = [each for each in random.choices(EVENTS, k=25) for _ in range(random.randint(1, 5))]
    run = WrittenRun().add(*events)
    with run.path.open("ab") as file:
        file.write(b'{"ts":"torn')
    whole, forward, backward = (SessionModel(retention=SHORT_RUNS) for _ in range(3))
    for seq, event in enumerate(run.events, 1):
        whole.fold(seq, event)
    for seq, event in (reader := EventReader(run.path, with_replay=True)):
        forward.fold(seq, event)
    assert (forward.main.entries[:], reader.damaged) == (whole.main.entries[:], 0)
    history = History(SHORT_RUNS)
    for event in reader.backward():
        history.add_earlier(event, "run")
    backward.fold_history(history, NO_KEYS.within)
    assert entries_of(backward) == entries_of(forward) == entries_of(whole)


def test_a_damaged_chunk_costs_its_neighbours_nothing_and_is_named():
    run = WrittenRun("shop").turn("go", *"abcdef")
    run.path.write_bytes(run.path.read_bytes().replace(b'"text":"c"}}', b'"text":"c')[:-9])
    model, (torn, damaged) = loaded()
    assert texts(model) == ["go", "abdef"]
    assert ("breaks off" in torn, "has damaged lines" in damaged) == (True, True)


def test_nothing_of_a_killed_run_is_left_open_and_its_ids_are_free_again():
    running = script.tool("call-1", status="in_progress")
    left = running, script.subagent("spawned", "s"), ev.PlanEvent(Plan("p", plan="steps"))
    WrittenRun("shop").add(script.started("one"), *left, script.queue("queued", "a", 0))
    WrittenRun("shop").turn("two", script.tool("call-1", status="failed"), "sk-sec", "ret-12345678")
    model, _ = loaded(redactor=Redactor(lambda: frozenset({"sk-secret-12345678"})))
    model.fold(2, running)
    shown = texts(model)
    assert "sk-sec" not in shown.pop(-2)
    assert shown == ["one", "cancelled", "", "two", "failed", "in_progress"]
    assert [entry.id for entry in model.main.entries][-2:] == ["1.5", "2.0"]
    assert (model.turn, model.settings) == (CurrentTurn(), Settings())
    assert (model.asks, model.queue, model.agents["s"].info.status) == ({}, [], "cancelled")


def test_a_load_reads_no_further_back_than_can_be_shown():
    WrittenRun("shop").turn("first")
    run = WrittenRun("shop")
    with run.path.open("ab") as file:
        file.write(b"damage, which a load must not reach\n")
    for number in range(200):
        run.turn(f"turn {number}", "x" * 60_000)
    model, problems = loaded()
    assert (texts(model)[-2], model.main.trimmed, problems) == ("turn 199", True, [])
    assert len(model.main.entries) > 270


def test_of_the_first_releases_replays_only_a_whole_first_one_counts():
    told = replay(ev.UserEvent("one"), ev.TextEvent("1"))
    first = WrittenRun("shop").turn("one", "1")
    WrittenRun("shop").add(*told[:2])
    WrittenRun("shop").add(*told).turn("two", "2")
    WrittenRun("shop").add(*told)
    assert texts(loaded()[0]) == ["one", "1", "two", "2"]
    first.path.unlink()
    assert texts(loaded()[0]) == ["one", "1", "two", "2"]


@pytest.mark.parametrize(("lost", "is_whole"), [(None, True), (0, False), (1, False), (2, False)])
def test_a_missing_journal_is_noticed(lost, is_whole):
    runs, last = [], ""
    for number in (1, 2, 3):
        runs.append(WrittenRun("shop", run=number, follows=last).turn("go"))
        last = runs[-1].incarnation
    if lost is not None:
        runs[lost].path.unlink()
    earlier = earlier_runs(session_runs("/srv/shop", "shop"), last)
    assert (earlier.is_whole, earlier.next_number) == (is_whole, 3 if lost == 2 else 4)

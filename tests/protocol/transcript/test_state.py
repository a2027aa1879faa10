"""What the fold keeps beside the transcripts."""

import pytest

from protocol.control import events as ev
from protocol.control.asks import AskEnd, Permission, Plan, Question
from protocol.control.settings import CatalogSection, ConfigSection, Delta, Model, SendNowSection
from protocol.control.snapshot import Compacting, CurrentTurn, EndedAsk, Settings
from protocol.control.tools import Subagent
from protocol.transcript.retention import KEEP_ALL
from tests.protocol.transcript.script import (
    compaction,
    ended,
    fold_on,
    folded,
    foreign,
    queue,
    replay,
    shown,
    started,
    subagent,
    tool,
)


@pytest.mark.parametrize(
    ("events", "running"),
    [
        ([], False),
        ([started(), ev.DoneEvent()], True),
        ([started(), ended("another")], True),
        ([started(), ended()], False),
        ([foreign(True), started(), ended()], True),
        ([foreign(True), foreign(False)], False),
    ],
)
def test_running(events, running):
    assert folded(*events).running is running


def test_an_ended_turn_loses_only_its_id():
    model = folded(started("hi", origin="drain"), ended())
    assert model.turn == CurrentTurn("", "hi", "drain")


@pytest.mark.parametrize(
    ("event", "rows"),
    [
        (queue("queued", "d", 1), "a d b c"),
        (queue("queued", "d", 99), "a b c d"),
        (queue("queued", "d", -1), "d a b c"),
        (queue("queued", "b", 0, "!"), "a b! c"),
        (queue("edited", "b", 0, "!"), "a b! c"),
        (queue("removed", "b"), "a c"),
        (queue("sent", "a"), "b c"),
        (queue("moved", "c", 0), "c a b"),
        (queue("moved", "a", 1), "b a c"),
        (queue("moved", "a", 99), "b c a"),
        *((queue(change, "d"), "a b c") for change in ("edited", "removed", "moved")),
        (queue("from a later release", "a"), "a b c"),
    ],
)
def test_queue(event, rows):
    model = folded(*(queue("queued", row_id, 9) for row_id in "abc"), event)
    assert " ".join(row.id + row.text for row in model.queue) == rows


def test_asks_are_open_oldest_first_until_they_end():
    model = folded(
        ev.PlanEvent(Plan("z")),
        ev.PermissionEvent(Permission("p")),
        ev.QuestionEvent(Question("a", auto=True)),
        ev.AskEndEvent(AskEnd("p", "permission", "cancelled", "cancel"), at="4"),
    )
    assert [(ask.id, ask.kind) for ask in model.asks.values()] == [("z", "plan"), ("a", "question")]
    assert model.ended == (EndedAsk("p", "permission", "cancelled", "cancel", "4"),)


def test_the_last_32_ended_asks_are_kept():
    model = folded(*(ev.AskEndEvent(AskEnd(str(number))) for number in range(40)))
    assert [int(ask.id) for ask in model.ended] == list(range(8, 40))


@pytest.mark.parametrize(
    ("options", "notes"),
    [
        ({}, ["note ? question → skipped", "note plan → rejected"]),
        ({"ask_cards": False}, ["note plan → rejected"]),
        ({"plan_cards": False}, ["note ? question → skipped"]),
    ],
)
def test_an_outcome_note_needs_its_capability_and_its_opening(options, notes):
    ends = [ev.AskEndEvent(AskEnd(ask_id, outcome="answered", skip=True)) for ask_id in "qpqp"]
    model = folded(ev.QuestionEvent(Question("q")), ev.PlanEvent(Plan("p")), *ends, **options)
    assert shown(model.main) == ["plan", *notes]


@pytest.mark.parametrize(
    ("deltas", "settings"),
    [
        ([Delta(title="a", mode="m"), Delta(title="b")], Settings(title="b", mode="m")),
        ([Delta(title="a"), Delta(title="", config=ConfigSection())], Settings()),
        (
            [Delta(catalog=CatalogSection(2)), Delta(catalog=CatalogSection(1), mode="m")],
            Settings(catalog=CatalogSection(2), mode="m"),
        ),
        (
            [
                Delta(catalog=CatalogSection(2, (Model("a", "A"),))),
                Delta(catalog=CatalogSection(2)),
            ],
            Settings(catalog=CatalogSection(2)),
        ),
    ],
)
def test_settings(deltas, settings):
    assert folded(*map(ev.MetaEvent, deltas)).settings == settings


@pytest.mark.parametrize(("origin", "armed"), [("send_now", False), ("drain", True)])
def test_a_send_now_is_disarmed_by_its_own_turn(origin, armed):
    model = folded(ev.MetaEvent(Delta(send_now=SendNowSection(True))), started(origin=origin))
    assert (model.settings.send_now is not None) is armed


@pytest.mark.parametrize(
    ("event", "main", "child"),
    [
        (compaction("ended"), False, True),
        (ev.DoneEvent(), False, True),
        (ev.ErrorEvent(ev.Err("")), False, True),
        (ended(), False, True),
        (foreign(False), False, True),
        (replay("end"), False, True),
        (foreign(True), True, True),
        (subagent("progress", "s"), True, True),
        (subagent("spawned", "s"), True, False),
        (subagent("finished", "s"), True, False),
        (compaction("ended", agent="s"), True, False),
    ],
)
def test_what_ends_a_compaction(event, main, child):
    model = folded(compaction("started", "auto"), compaction("started", "auto", agent="s"), event)
    assert (model.main.compacting == Compacting("", "auto")) is main
    assert (model.subs["s"].compacting == Compacting("", "auto")) is child


@pytest.mark.parametrize(
    ("changes", "finish"),
    [
        ("spawned progress", 0),
        ("spawned finished progress finished", 1),
        ("finished spawned", 0),
        ("finished spawned finished", 2),
    ],
)
def test_the_finish_counter(changes, finish):
    model = folded(*(subagent(change, "s") for change in changes.split()))
    assert model.agents["s"].finish == finish


def test_a_roster_event_counts_whoever_sent_it():
    model = folded(ev.SubagentEvent(Subagent("grandchild"), "spawned", agent="child"))
    assert list(model.agents) == list(model.subs) == ["grandchild"]


def test_a_childs_tool_title_is_its_activity():
    titles = ("Read a.py", "", "Update TODOs")
    model = folded(subagent("spawned", "s"), *(tool("t", "s", title=title) for title in titles))
    assert model.agents["s"].info.activity == "Read a.py"


def test_the_earliest_finished_agent_is_evicted_but_not_the_one_that_just_finished():
    def finished(agent_id, second):
        return subagent("finished", agent_id, ended_at=f"2026-01-01T00:00:{second}Z")

    late = [finished(f"late{number}", "30") for number in range(30)]
    model = folded(subagent("spawned", "busy"), *late, finished("b", "01.5"), finished("a", "01"))
    evictions = []
    for event in (finished("earliest", "00"), *(finished(name, "40") for name in "xyz")):
        before = set(model.agents)
        evictions += before - set(fold_on(model, event).agents)
    assert evictions == ["a", "earliest", "b", "late0"]
    assert list(model.subs) == list(model.agents)


def test_keeping_all_evicts_nobody():
    events = [subagent("finished", str(number)) for number in range(40)]
    assert len(folded(*events, retention=KEEP_ALL).agents) == 40

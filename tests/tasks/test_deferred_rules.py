"""Which deferred records are due, what a dependency counts as, and what a landing's end means."""

from dataclasses import replace

import pytest

from craze.client.dependencies import DependencyGraph, TurnFacts
from craze.errors import Failure
from craze.store.deferred import (
    MOST_FAILURES,
    Condition,
    Deferred,
    LandSession,
    StartSession,
    UnknownAction,
    task_id,
)
from craze.tasks.deferred.landing import after_landing
from craze.tasks.deferred.rules import FinalFailure, Situation, due_records
from protocol.control.launch import LaunchSpec
from protocol.control.results import CheckReport, ResultSummary
from protocol.times import format_time

START = StartSession(workspace="/work", spec=LaunchSpec(), prompt="go")
BEGUN = format_time(1)
PASSED = TurnFacts(last=ResultSummary(status="completed"))


def task(name, after="", **more):
    when, at = Condition(after=tuple(after), needs_slot=True), format_time(ord(name))
    record = Deferred(id=task_id(name), session_id=name, created_at=at, when=when, action=START)
    return replace(record, **more)


def landing(name, **more):
    return task(name, when=Condition(after_turn=True), action=LandSession(), **more)


@pytest.mark.parametrize(
    ("records", "facts", "due"),
    [
        ([task("b"), task("a")], {}, "ab"),
        ([task("c", "ab")], {"completed": {"a"}}, ""),
        ([task("c", "ab")], {"completed": {"a", "b"}}, "c"),
        ([task("a", withdrawn=True), task("b", failures=MOST_FAILURES)], {}, ""),
        ([task("a", action=UnknownAction())], {}, ""),
        ([task("c"), task("b"), task("a")], {"max_working": 3, "working": {"w"}}, "ab"),
        ([task("a", "w"), task("b")], {"max_working": 2, "working": {"w"}}, "b"),
        ([task("a"), task("b")], {"max_working": 1, "running": {task_id("a")}}, ""),
        ([task("a"), task("b", begun_at=BEGUN)], {"max_working": 1}, "b"),
        ([task("a", begun_at=BEGUN)], {"max_working": 1, "working": {"a", "w"}}, "a"),
        (
            [landing("a"), landing("b")],
            {"max_working": 1, "working": {"b"}, "turn_is_over": {"a"}},
            "a",
        ),
    ],
)
def test_which_records_are_due(records, facts, due):
    found = due_records(records, Situation(now=1000, **facts))
    assert "".join(record.session_id for record in found) == due


@pytest.mark.parametrize(
    ("records", "working", "due"),
    [
        pytest.param([task("a"), task("c"), task("d")], "p", "c", id="the child goes first"),
        pytest.param([task("a"), task("d")], "pc", "", id="one child at a time"),
        pytest.param([task("a"), task("g")], "pc", "g", id="a grandchild"),
        pytest.param([task("a"), task("c", "a")], "p", "a", id="what the child waits for"),
        pytest.param([task("a"), task("c", "f")], "p", "", id="a blocked child frees nothing"),
    ],
)
def test_a_parent_cannot_keep_the_only_slot_from_its_child(records, working, due):
    family = {"c": ["p"], "d": ["p"], "g": ["c", "p"]}
    now = Situation(now=1000, max_working=1, working={*working}, ancestors=family, failed={"f"})
    assert "".join(record.session_id for record in due_records(records, now)) == due


def ended(status, **more):
    return TurnFacts(last=ResultSummary(status=status, **more))


@pytest.mark.parametrize(
    ("turns", "record", "hold"),
    [
        (PASSED, None, "waiting: for a free slot"),
        (TurnFacts(has_host=True), None, "waiting: after a"),
        (replace(ended("failed"), has_more=True), None, "waiting: after a"),
        (replace(PASSED, has_more=True), None, "waiting: after a"),
        (PASSED, landing("a"), "waiting: after a"),
        (TurnFacts(), task("a"), "waiting: after a"),
        (TurnFacts(), None, "blocked: a ended without a result"),
        (TurnFacts(problem="torn"), None, "blocked: a is unreadable: torn"),
        (ended("cancelled"), None, "blocked: a was cancelled"),
        (ended("failed"), landing("a"), "blocked: a failed"),
        (ended("completed", check=CheckReport("t", False, 1)), None, "blocked: a failed its check"),
        (PASSED, landing("a", failures=MOST_FAILURES), "blocked: a did not land"),
        (TurnFacts(), task("a", withdrawn=True), "blocked: a was stopped"),
        (TurnFacts(), task("a", "z"), "blocked: a is blocked"),
    ],
)
def test_what_a_dependency_means_for_the_session_after_it(turns, record, hold):
    dependent = task("b", "a")
    records = filter(None, (record, dependent))
    graph = DependencyGraph(records, lambda name: turns if name == "a" else TurnFacts())
    found = graph.hold_of(dependent)
    assert f"{found.state}: {found.reason}" == hold


def test_only_a_landing_that_may_yet_work_is_tried_again():
    record = landing("a")
    assert [after_landing(record, why, "", 0) for why in ("", "no_changes")] == [None, None]
    later = after_landing(record, "busy", "", 0)
    assert (later.failures, later.when.not_before) == (0, format_time(10))
    for reason, kind in (("check_failed", FinalFailure), ("checkout_overlap", Failure)):
        with pytest.raises(Failure, match="why") as raised:
            after_landing(record, reason, "why", 0)
        assert raised.type is kind

from dataclasses import replace

import pytest

from craze.errors import UsageError
from craze.forge.types import Comment, Issue, Labelling, PullReview
from craze.runner import comments, prompts, steps
from craze.runner.forge_tools.requests import CreateDoc, UpdateDoc, check_texts
from craze.runner.issue_reader import unread
from craze.runner.poller import poll_delay
from craze.runner.record import Assignment, AssignmentTurn, Post
from craze.runner.trust import is_as_labelled
from craze.runner.turn_outcome import TurnOutcome, outcome_of
from protocol.control import events as ev

NEW = Assignment(issue=1, labelling=2, title="T", body="B", labelled_at="", claim="c", bearer="b")
STARTING = steps.delivered(steps.claimed(NEW))
WORKING = steps.with_first_prompt(STARTING, "prompt", [])
OWING = steps.concluded(WORKING, "Done", "commit")
RESTING = steps.delivered(OWING)


def steps_from(assignment):
    """Until something but the forge's answer is needed."""
    taken = [steps.next_step(assignment)]
    while taken[-1] in ("stop", "deliver"):
        is_stop = taken[-1] == "stop"
        assignment = replace(assignment, stopped=True) if is_stop else steps.delivered(assignment)
        taken.append(steps.next_step(assignment))
    return " ".join(taken)


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        (NEW, "claim"),
        (steps.claimed(NEW), "deliver first_prompt"),
        (steps.claimed(replace(NEW, held_back=True)), "stop deliver done"),
        (WORKING, "work"),
        (steps.check_failed(WORKING, "It failed"), "work"),
        (OWING, "deliver watch"),
        (steps.with_turn(RESTING, "comment-3", "More"), "work"),
        (steps.adopted(RESTING), "work"),
        (steps.never_started(WORKING, "No"), "stop deliver done"),
        (steps.withdrawn(NEW), "stop done"),
        (steps.withdrawn(STARTING), "stop deliver done"),
        (steps.withdrawn(WORKING), "stop deliver done"),
        (steps.withdrawn(OWING), "stop deliver done"),
        (steps.withdrawn(RESTING), "stop done"),
        (steps.lost(OWING), "stop done"),
    ],
)
def test_the_next_steps(assignment, expected):
    assert steps_from(assignment) == expected


def test_an_outcome_is_never_dropped():
    owed = Post(id="c-brief", body="Done", commit="commit")
    assert steps.lost(OWING).undelivered == steps.undeliverable(OWING).undelivered == (owed,)
    (unpushed,) = steps.withdrawn(OWING).outbox
    assert (unpushed.id, unpushed.commit) == (owed.id, "")
    assert unpushed.body.startswith("Done\n\nThe assignment was cancelled before")


def test_each_piece_of_further_work_has_an_id_of_its_own():
    first = steps.adopted(RESTING)
    second = steps.adopted(steps.delivered(steps.concluded(first, "Done")))
    assert first.turn.id != second.turn.id


def turn(turn_id, text, said, **ending):
    yield ev.TurnEvent(ev.Turn(id=turn_id, phase="started", text=text))
    yield ev.TextEvent(said)
    if ending:
        yield ev.TurnEvent(ev.Turn(id=turn_id, phase="ended", **ending))


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        ({"stop_reason": "end_turn"}, TurnOutcome("completed", "ours")),
        ({"stop_reason": "cancelled"}, TurnOutcome("cancelled", "ours")),
        ({"stop_reason": "closing"}, TurnOutcome("interrupted", "ours")),
        ({"stop_reason": "max_tokens"}, TurnOutcome("failed", "ours", "max_tokens")),
        ({"stop_reason": "end_turn", "err": "it died"}, TurnOutcome("failed", "ours", "it died")),
        ({}, TurnOutcome("interrupted", "ours")),
    ],
)
def test_a_turn_is_found_in_a_journal_by_its_tag(ending, outcome):
    ours = AssignmentTurn(id="c-comment-1", prompt="/clear")
    earlier = [*turn("turn-1", prompts.tag(replace(ours, id="c-comment-12")), "x", err="no")]
    events = [*earlier, *turn("turn-2", prompts.tagged(ours), "ours", **ending)]
    assert outcome_of(events, prompts.tag(ours)) == outcome
    assert outcome_of(earlier, prompts.tag(ours)) is None


@pytest.mark.parametrize(
    ("body", "marker"),
    [
        (comments.marked("Done", "id-1"), "id-1"),
        (comments.marked("Done", "id-1").replace("\n", "\r\n") + "\r\n", "id-1"),
        (comments.marked(comments.marked("An agent's text", "forged"), "id-1"), "id-1"),
        ("> <!-- craze:id-1 -->", ""),
        ("<!-- craze:id-1 -->\nAnd my answer", ""),
    ],
)
def test_only_a_last_line_is_a_marker(body, marker):
    assert comments.marker_of(body) == marker


def test_a_result_fits_in_a_comment_and_has_no_escapes():
    body = comments.result(TurnOutcome("failed", "\x1b[2J" + "x" * 100_000, "it died"))
    assert len(body) < 65_536
    assert "\x1b" not in body
    assert "**The agent's turn failed**: it died" in body


def test_follow_ups_come_in_the_order_of_writing():
    items = [
        Comment(id=9, created_at="2026-01-01T03:00:03+03:00"),
        Comment(id=8, created_at="2026-01-01T00:00:01Z"),
        Comment(id=7, created_at="2026-01-01T00:00:00Z"),
        Comment(id=6, body=comments.marked("Ours", "id")),
        PullReview(id=7, state="CHANGES_REQUESTED", submitted_at="2026-01-01T00:00:02Z"),
        PullReview(id=2, state="APPROVED"),
        PullReview(id=3, state="REQUEST_CHANGES", dismissed=True),
    ]
    assert unread(items, ["comment-7"]) == [items[1], items[4], items[0]]


@pytest.mark.parametrize(("updated", "expected"), [("10", True), ("11", True), ("12", False)])
def test_any_change_after_the_labelling_may_be_an_edit(updated, expected):
    issue = Issue(number=1, title="", updated_at=f"2026-01-01T00:00:{updated}Z")
    assert is_as_labelled(issue, Labelling(1, "member", "2026-01-01T00:00:10Z")) == expected
    assert not is_as_labelled(issue, Labelling(1, "member", ""))


@pytest.mark.parametrize(
    ("quiet_polls", "retry_after", "chance", "seconds"),
    [(0, 0, 0, 10), (0, 0, 1, 12), (2, 0, 0, 22.5), (10**6, 0, 0, 60), (0, 300, 0.5, 301)],
)
def test_polls_slow_down(quiet_polls, retry_after, chance, seconds):
    assert poll_delay(10, quiet_polls, retry_after, chance) == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("asked", "why"),
    [
        (CreateDoc("Title", "a\udcffb"), "the content is not UTF-8 text"),
        (UpdateDoc("\udcff", 1, ""), "the id is not UTF-8 text"),
        (CreateDoc("Title", "é" * 140_000), "at most 256 KiB"),
        (CreateDoc(" ", ""), "--title needs some text"),
    ],
)
def test_a_bad_text_is_refused(asked, why):
    with pytest.raises(UsageError, match=why):
        check_texts(asked)

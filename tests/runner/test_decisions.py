from dataclasses import replace

import pytest

from craze.errors import UsageError
from craze.forge.types import Comment, PullReview, User
from craze.runner import comments, prompts, steps
from craze.runner.conversation import of_comment, of_review, unread
from craze.runner.forge_tools.requests import CreateDoc, UpdateDoc, check_texts
from craze.runner.issue_reader import with_remark
from craze.runner.poller import poll_delay
from craze.runner.record import Assignment, AssignmentTurn, Post
from craze.runner.trust import Trust, is_as_labelled
from craze.runner.turn_outcome import TurnOutcome, outcome_of
from protocol.control import events as ev
from tests.forge.test_client import client

NEW = Assignment(issue=1, labelling=2, title="T", body="B", labelled_at="", claim="c", bearer="b")
STARTING = steps.delivered(steps.claimed(NEW))
WORKING = steps.with_first_prompt(STARTING, "prompt", [])
OWING = steps.concluded(WORKING, "Done")
RESTING = steps.delivered(OWING)


def steps_from(assignment):
    """Until something but the forge's answer is needed."""
    taken = [steps.next_step(assignment)]
    while taken[-1] in ("stop", "deliver"):
        is_stop = taken[-1] == "stop"
        assignment = steps.stopped(assignment) if is_stop else steps.delivered(assignment)
        taken.append(steps.next_step(assignment))
    return " ".join(taken)


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        (NEW, "claim"),
        (steps.claimed(NEW), "deliver first_prompt"),
        (steps.claimed(replace(NEW, held_back=True)), "stop deliver finish"),
        (WORKING, "work"),
        (steps.checking_again(WORKING), "work"),
        (OWING, "deliver watch"),
        (steps.base_moved(RESTING, "abc"), "work"),
        (steps.adopted(RESTING), "work"),
        (steps.never_started(WORKING, "No"), "stop deliver finish"),
        (steps.withdrawn(NEW), "stop done"),
        (steps.withdrawn(STARTING), "stop deliver finish"),
        (steps.withdrawn(WORKING), "stop deliver finish"),
        (steps.withdrawn(OWING), "stop deliver finish"),
        (steps.withdrawn(RESTING), "stop finish"),
        (steps.lost(OWING), "stop stand_by"),
        (steps.standing_by(steps.lost(OWING), "new", "bearer"), "claim"),
    ],
)
def test_the_next_steps(assignment, expected):
    assert steps_from(assignment) == expected


def test_an_outcome_is_never_dropped():
    owed = Post(id="c-brief", body="Done")
    assert steps.lost(OWING).undelivered == steps.undeliverable(OWING).undelivered == (owed,)
    (unpushed,) = steps.withdrawn(
        replace(WORKING, turn=replace(WORKING.turn, report="Done"))
    ).outbox
    assert unpushed.id == owed.id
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


@pytest.mark.parametrize(
    ("body", "costs_a_turn"),
    [
        ("@bot rename it", True),
        ("What do you think, @Bot?", True),
        ("Thanks.\r\ncraze, go on", True),
        ("/craze go on", True),
        ("@ann what do you think?", False),
        ("@bottle and @bot-2, or me@bot.example", False),
        ("> @bot rename it\n\nI would not", False),
        ("Write `@bot` to call it:\n```\n@bot go\n```", False),
        ("craze did well", False),
    ],
)
def test_only_a_comment_that_addresses_the_runner_costs_a_turn(body, costs_a_turn):
    after = with_remark(RESTING, of_comment(Comment(id=1, body=body)), "bot")
    assert (bool(after.turn), bool(after.overheard)) == (costs_a_turn, not costs_a_turn)


def test_a_reply_in_a_review_stands_alone_and_is_answered_beside_its_line():
    ann, bob = User("ann"), User("bob")
    review = PullReview(id=7, state="REQUEST_CHANGES", body="No", user=ann)
    lines = [Comment(id=1, body="Here", user=ann), Comment(id=2, body="@bot why?", user=bob)]
    whole, reply = of_review(review, lines, 5, ())
    assert (whole.keys, whole.is_for("bot"), whole.place.line) == (
        ("review-7", "line-1"),
        True,
        None,
    )
    assert (reply.author, reply.place.pull, reply.place.line.id) == ("bob", 5, 2)
    assert unread(of_review(review, lines, 5, whole.keys), whole.keys) == [reply]
    assert not next(of_review(replace(review, dismissed=True), [], 5, ())).is_for("bot")


def test_declined_work_gets_an_answer_and_no_turn():
    record = replace(RESTING, declined=True)
    for number, body in enumerate(["A pity", "It is", "@bot go on"]):
        record = with_remark(record, of_comment(Comment(id=number, body=body)), "bot")
    assert (record.turn, [post.id for post in record.outbox]) == (
        None,
        ["c-comment-0", "c-comment-2"],
    )


def test_a_push_that_the_first_release_had_queued_is_still_made():
    old = replace(RESTING, commit="abc", outbox=(Post(id="c-brief", body="Done", commit="abc"),))
    new = steps.migrated(old)
    assert (steps.next_step(new), new.commit) == ("work", "")
    assert (new.turn.id, new.turn.report, new.turn.prompt) == ("c-brief", "Done", "")


@pytest.mark.parametrize(
    ("message", "parts"),
    [
        ("Done.\n\nCommit: Mend the sum\n", ("Mend the sum", "Done.")),
        ("Done.\n**Commit:** `Mend the sum`", ("Mend the sum", "Done.")),
        ("Commit: not yet\nIt needs more", ("", "Commit: not yet\nIt needs more")),
    ],
)
def test_an_agent_names_its_commit_in_its_last_line(message, parts):
    assert prompts.split_subject(message) == parts


@pytest.mark.parametrize(
    ("change", "has_history", "commenter", "expected"),
    [
        ({}, True, "member", True),
        ({}, True, "stranger", True),
        ({"body": "Other"}, True, "member", False),
        ({"title": "Other"}, True, "member", False),
        ({}, False, "member", True),
        ({"body": "Other"}, False, "stranger", False),
    ],
)
async def test_a_comment_after_the_labelling_is_no_edit_and_hides_none(
    github, change, has_history, commenter, expected
):
    github.forbidden = () if has_history else ("graphql",)
    github.label("member", number := github.open_issue("stranger", "Title", "Body"))
    github.pass_time()
    github.edit("stranger", number, **change)
    github.comment(commenter, number, "Hello")
    async with client(github) as forge:
        issue, labelling = await forge.issue(number), await forge.labelling(number, "craze")
        assert await is_as_labelled(forge, Trust(forge, ()), issue, labelling) == expected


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

import pytest

from craze.client.follow.follower import Ambiguity, Clarification, SessionActivity
from craze.client.follow.wait_for_result import withdrawal
from craze.client.mirror import Reconnecting, SessionEnded, SessionLost
from protocol.control import events as ev
from protocol.control.asks import AskEnd, Plan
from protocol.control.commands import Cancel, QueueRemove
from protocol.control.session_info import LastTurn
from tests.client.follow.stream import (
    ANSWERED,
    ASKED,
    LIVE,
    begin,
    end,
    foreign,
    play,
    result,
    row,
    say,
    snapshot,
    think,
    tool,
)

PLAN = Plan("plan-1", "Split it", plan="1. Split", auto=True)
RETRY = ev.NoticeEvent(ev.Notice("again", "retry", retracts=3))
BEHIND_ONE = [begin(1), row(1, "queued"), LIVE, say("theirs")]
DRAINED = [*BEHIND_ONE, row(1, "sent"), end(1), begin(2)]
PUT_BACK = [*DRAINED, foreign(True), say("its own"), row(1, "queued"), end(2, err="busy")]


def clarify(turn=None, outcome="done", *asks):
    last = turn and LastTurn(outcome, "1970-01-01T00:01:00Z", turn)
    return lambda follower: Clarification(follower.ambiguity, last, asks)


# fmt: off
RESULTS = {
    "a plain turn": ("turn-1", [begin(1), LIVE, say("a"), say("b"), end(1)], "completed", "ab"),
    "a reply that is retried": (
        "turn-1", [begin(1), LIVE, say("a"), say("bé"), RETRY, say("c"), end(1)],
        "completed", "ac"),
    "a retried reply in a snapshot": (
        "", [snapshot(begin(1), say("bé"), RETRY), LIVE, say("c"), end(1)], "completed", "c"),
    "over before it is followed": (
        "turn-1", [begin(1), say("a"), end(1), begin(2), say("b"), LIVE], "completed", "a"),
    "after another turn": (
        "turn-2", [begin(1), say("a"), end(1), begin(2), end(2), LIVE], "completed", ""),
    "after a tool": (
        "turn-1", [begin(1), say("a"), tool("t"), say("b"), end(1), LIVE], "completed", "b"),
    "after a thought": (
        "turn-1", [begin(1), say("a"), think("t"), end(1), LIVE], "completed", ""),
    "a tool that only finishes": (
        "turn-1", [begin(1), tool("t", "pending"), say("a"), tool("t"), end(1), LIVE],
        "completed", "a"),
    "an earlier turn's tool": (
        "turn-2", [begin(1), tool("t", "pending"), end(1), begin(2), say("a"), tool("t"), end(2),
                   LIVE], "completed", "a"),
    "a sub-agent's words": (
        "turn-1", [begin(1), say("a"), say("b", agent="s"), tool("t", agent="s"), end(1), LIVE],
        "completed", "a"),
    "stray text before": ("turn-1", [say("x"), begin(1), say("a"), end(1), LIVE], "completed", "a"),
    "text after a live end": (
        "turn-1", [begin(1), LIVE, say("a"), end(1), say("b")], "completed", "a"),
    "a late chunk in the log": (
        "turn-1", [begin(1), say("a"), end(1), say("b"), LIVE, say("c")], "completed", "ab"),
    "an error": ("turn-1", [begin(1), LIVE, end(1, "", "boom")], "failed", ""),
    "another stop reason": ("turn-1", [begin(1), LIVE, end(1, "max_tokens")], "failed", ""),
    "cancelled": ("turn-1", [begin(1), LIVE, say("a"), end(1, "cancelled")], "cancelled", "a"),
    "stopped at its plan": (
        "turn-1", [begin(1), LIVE, say("a"), ev.PlanEvent(PLAN), end(1, "cancelled")],
        "completed", ""),
    "queued": ("row-q-1", BEHIND_ONE, "running", None),
    "drained": ("row-q-1", [*DRAINED, say("ours"), end(2)], "completed", "ours"),
    "another row drains": (
        "row-q-1", [*BEHIND_ONE, row(2, "sent"), end(1), begin(2), say("x"), end(2)],
        "running", None),
    "removed": ("row-q-1", [*BEHIND_ONE, row(1, "removed")], "dropped", ""),
    "put back": ("row-q-1", PUT_BACK, "running", None),
    "put back and run": (
        "row-q-1", [*PUT_BACK, foreign(False), row(1, "sent"), begin(3), say("ours"), end(3)],
        "completed", "ours"),
    "an open ask": ("turn-1", [begin(1), LIVE, ASKED], "needs_input", None),
    "an ask in the turn ahead": ("row-q-1", [*BEHIND_ONE, ASKED], "needs_input", None),
    "an ask long answered": ("turn-1", [begin(1), ASKED, ANSWERED, LIVE], "running", None),
    "an ask in a replay": ("turn-1", [begin(1), ASKED], "running", None),
    "an ask after a redial": (
        "turn-1", [begin(1), LIVE, Reconnecting("cut"), ASKED], "running", None),
    "the agent's own turn, from its middle": (
        "foreign-d2FrZS8x", [say("a"), foreign(False), LIVE], "completed", "a"),
    "a redial before the prompt arrived": (
        "turn-1", [LIVE, begin(1), say("a"), end(1)], "completed", "a"),
    "ended before its session": (
        "turn-1", [begin(1), say("a"), end(1), SessionEnded()], "completed", "a"),
    "latest: none": ("", [snapshot(), LIVE, clarify()], "idle", None),
    "latest: running": (
        "", [snapshot(begin(1), say("a")), LIVE, say("b"), end(1)], "completed", "ab"),
    "latest: over, with a late chunk": (
        "", [snapshot(begin(1), say("x"), end(1), begin(2), say("a"), ev.DoneEvent(), end(2),
                     say("b")), LIVE, clarify("turn-2")], "completed", "ab"),
    "latest: silent": (
        "", [snapshot(begin(1), say("x"), end(1), begin(2), end(2)), LIVE,
             clarify("turn-2", "failed")], "failed", ""),
    "latest: begins meanwhile": (
        "", [snapshot(begin(1), end(1)), LIVE, begin(2), say("a"), end(2)], "completed", "a"),
    "latest: the agent's own": (
        "", [snapshot(begin(1), say("x"), end(1), foreign(True), say("a"), foreign(False)), LIVE,
             clarify("wake/1")], "completed", "a"),
    "latest: stopped at its plan": (
        "", [snapshot(begin(1), ev.AskEndEvent(AskEnd("plan-1", "plan", "automatic")), end(1)),
             LIVE, clarify("turn-1", "cancelled", PLAN)], "completed", ""),
    "a gap, still running": (
        "row-q-1", [*DRAINED, snapshot(begin(2), say("a")), LIVE, end(2)], "completed", "a"),
    "a gap, ended in it": (
        "turn-1", [begin(1), snapshot(begin(1), say("a"), end(1)), LIVE, clarify("turn-1")],
        "completed", "a"),
    "a gap, still queued": (
        "row-q-1", [snapshot(begin(1), row(1, "queued")), LIVE, row(1, "sent"), end(1), begin(2),
                    say("a"), end(2)], "completed", "a"),
}
TROUBLES = {
    "cut short by the close": ("turn-1", [begin(1), LIVE, end(1, "closing")], "session_ended"),
    "queued at the close": ("row-q-1", [*BEHIND_ONE, SessionEnded()], "session_ended"),
    "lost": ("turn-1", [begin(1), LIVE, SessionLost("refused")], "lost"),
    "another host's turn of that name": (
        "turn-1", [begin(1), snapshot(begin(1), incarnation="next"), LIVE, end(1)], "unobserved"),
    "others ran in the gap": (
        "turn-1", [snapshot(begin(2), say("x"), end(2)), LIVE, clarify("turn-2")], "unobserved"),
    "left the queue in the gap": (
        "row-q-1", [*BEHIND_ONE, snapshot(begin(2), end(2)), LIVE, clarify("turn-2")],
        "unobserved"),
    "a handle from after its turn": ("turn-1", [LIVE, clarify("turn-1")], "unobserved"),
    "a row that never was": ("row-q-9", [LIVE, clarify()], "unobserved"),
}
# fmt: on


@pytest.mark.parametrize(("target", "stream", "status", "message"), RESULTS.values(), ids=RESULTS)
def test_a_result_is_the_prompts_own(target, stream, status, message):
    found = result(play(target, *stream))
    assert (found.status, found.message) == (status, message)


@pytest.mark.parametrize(("target", "stream", "trouble"), TROUBLES.values(), ids=TROUBLES)
def test_what_leaves_no_result(target, stream, trouble):
    assert play(target, *stream).ending.status == trouble


@pytest.mark.parametrize(
    ("target", "stream", "handle", "partial"),
    [
        ("turn-2", [begin(1), end(1), begin(2), LIVE], "inc.2.turn-2", False),
        ("row-q-1", BEHIND_ONE, "inc.1.row-q-1", False),
        ("row-q-1", DRAINED, "inc.3.row-q-1", False),
        ("row-q-1", [*DRAINED, snapshot(say("x"), begin(2)), LIVE], "inc.2.turn-2.row-q-1", True),
        ("turn-2.row-q-1", [row(1, "queued"), end(2, err="busy"), LIVE], "inc.0.row-q-1", False),
        ("", [snapshot(say("x"), begin(1), say("a")), LIVE], "inc.2.turn-1", True),
        ("", [snapshot(foreign(True)), LIVE], "inc.1.foreign-d2FrZS8x", True),
    ],
)
def test_the_handle_to_go_on_from(target, stream, handle, partial):
    found = result(play(target, *stream))
    assert (found.status, found.handle, found.partial) == ("running", handle, partial)


@pytest.mark.parametrize(
    ("target", "stream", "command"),
    [
        ("row-q-1", BEHIND_ONE, QueueRemove("q-1")),
        ("row-q-1", DRAINED, Cancel("turn-2")),
        ("row-q-1", PUT_BACK, QueueRemove("q-1")),
        ("turn-1", [begin(1)], None),
        ("turn-1", [begin(1), end(1), begin(2), LIVE], None),
        ("foreign-d2FrZS8x", [foreign(True), LIVE], None),
    ],
)
def test_a_signal_withdraws_this_prompt_and_no_other(target, stream, command):
    assert withdrawal(play(target, *stream)) == command


def test_a_blocked_prompt_names_the_ask_and_the_turn_ahead():
    found = result(play("row-q-1", *BEHIND_ONE, ASKED))
    assert (found.ask.id, found.ask.summary, found.blocked_by) == (
        "perm-1",
        "rm -r build",
        "turn-1",
    )


def test_a_dropped_prompt_says_that_the_turn_ahead_failed():
    stream = [*BEHIND_ONE, ev.ErrorEvent(ev.Err("boom")), row(1, "removed")]
    assert result(play("row-q-1", *stream)).error == "the turn ahead of it failed: boom"


def test_the_answer_to_an_older_doubt_settles_nothing():
    stale = Clarification(Ambiguity(), LastTurn("done", "", "turn-9"))
    assert play("turn-1", snapshot(begin(1), end(1)), LIVE, stale).ending is None


def test_a_turn_that_began_before_the_handle_is_followed():
    follower = play("turn-1", LIVE, say("a"), end(1), activity=SessionActivity("turn-1"))
    assert (result(follower).message, result(follower).partial) == ("a", True)

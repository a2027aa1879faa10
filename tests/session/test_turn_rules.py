from dataclasses import replace

import pytest

from craze.agents.interface import AgentPrompt, TurnEnded
from craze.session import queue_rules, turns
from craze.session.check_rules import CheckDecision
from craze.session.turns import OwnTurn, PendingSendNow, TurnState
from protocol.control.errors import Refusal
from protocol.control.events import Err, Row
from protocol.control.results import Check, CheckReport

IDLE = TurnState("open")
WORKING = TurnState("open", 1, OwnTurn("turn-1", AgentPrompt("go"), "c-1/1", sent=True))
FOREIGN = TurnState("open", foreign="wake-1")
ARMED = replace(WORKING, send_now=PendingSendNow(AgentPrompt("now"), "", "turn-1", "c-1/2"))
ARMED_ROW = replace(WORKING, send_now=PendingSendNow(AgentPrompt("old"), "q-2", "turn-1", "c-1/2"))
FROM_ROW = replace(WORKING, current=replace(WORKING.current, row=Row("q-0", "go")))
UNSENT = replace(WORKING, current=replace(WORKING.current, sent=False))


def admission(decide, *arguments, **options):
    try:
        return decide(*arguments, **options)
    except Refusal as refusal:
        return refusal.reason


@pytest.mark.parametrize(
    ("state", "queue", "send_now", "interject"),
    [
        (TurnState("starting"), "not_accepting", "not_accepting", "not_accepting"),
        (TurnState("start_failed"), "not_accepting", "not_accepting", "not_accepting"),
        (TurnState("closed"), "not_accepting", "not_accepting", "not_accepting"),
        (IDLE, "start", "start", "not_in_turn"),
        (replace(IDLE, error="it failed"), "start", "start", "not_in_turn"),
        (WORKING, "queue", "send_now", "interject"),
        (UNSENT, "queue", "send_now", "not_in_turn"),
        (ARMED, "queue", "already_submitted", "interject"),
        (FOREIGN, "queue", "foreign_turn", "not_in_turn"),
    ],
)
def test_admitting_a_prompt(state, queue, send_now, interject):
    modes = ("queue", "send_now", "interject")
    assert [admission(turns.admit_prompt, state, mode, can_interject=True) for mode in modes] == [
        queue,
        send_now,
        interject,
    ]


@pytest.mark.parametrize(
    ("state", "reason"), [(IDLE, "unsupported"), (WORKING, "unsupported"), (FOREIGN, "not_in_turn")]
)
def test_interjecting_without_the_capability(state, reason):
    assert admission(turns.admit_prompt, state, "interject", can_interject=False) == reason


@pytest.mark.parametrize(
    ("state", "turn_id", "asks_open", "reason"),
    [
        (IDLE, "", False, "not_accepting"),
        (IDLE, "", True, None),
        (IDLE, "turn-1", True, "stale_turn"),
        (TurnState("starting"), "", True, None),
        (WORKING, "", False, None),
        (WORKING, "turn-1", False, None),
        (WORKING, "turn-2", False, "stale_turn"),
        (FOREIGN, "", False, None),
        (FOREIGN, "wake-1", False, "stale_turn"),
        (TurnState("closed"), "turn-1", True, "not_accepting"),
    ],
)
def test_admitting_a_cancel(state, turn_id, asks_open, reason):
    assert admission(turns.admit_cancel, state, turn_id, asks_open=asks_open) == reason


def told(event):
    match event.TAG[1]:
        case "turn" if event.turn.phase == "started":
            return f"{event.turn.origin} {event.turn.text}"
        case "turn":
            how = "synthetic" if event.turn.synthetic else "ended"
            return f"{how} {event.turn.next or '-'} {event.turn.pending}"
        case "queue":
            return f"{event.queue_change} {event.queue.text}"
        case "meta":
            return event.state.reason
    return event.TAG[1]


DONE, CANCELLED = TurnEnded("end_turn"), TurnEnded("cancelled")
FAILED = TurnEnded(error=Err("no", "rpc"))
CROSSED = TurnEnded(error=Err("busy", "foreign_turn"))


@pytest.mark.parametrize(
    ("state", "ending", "waiting", "story", "error"),
    [
        (WORKING, DONE, "", "done, ended - 0", ""),
        (WORKING, DONE, "ab", "done, sent a, ended turn-2 1, drain a", ""),
        (WORKING, CANCELLED, "a", "done, sent a, ended turn-2 0, drain a", ""),
        (UNSENT, CANCELLED, "", "synthetic - 0", ""),
        (WORKING, FAILED, "ab", "error, removed a, removed b, ended - 0", "no"),
        (WORKING, CROSSED, "a", "synthetic - 1", "busy"),
        (FROM_ROW, CROSSED, "a", "queued go, synthetic - 2", ""),
        (replace(WORKING, foreign="f"), DONE, "a", "done, ended - 1", ""),
        (ARMED, CANCELLED, "a", "done, ended turn-2 1, send_now now", ""),
        (ARMED_ROW, CANCELLED, "ab", "done, sent b, ended turn-2 1, send_now b", ""),
        (ARMED_ROW, CANCELLED, "a", "done, sent a, ended turn-2 0, row_gone, drain a", ""),
        (ARMED_ROW, CANCELLED, "", "done, ended - 0, row_gone", ""),
        (ARMED, FAILED, "", "error, ended - 0, turn_failed", "no"),
        (replace(ARMED, foreign="f"), CANCELLED, "", "done, ended - 0, other_turn", ""),
        (
            WORKING,
            replace(DONE, unused_interjections=("x",)),
            "a",
            "done, queued x, sent x, ended turn-2 1, drain x",
            "",
        ),
    ],
)
def test_settling(state, ending, waiting, story, error):
    queue = queue_rules.QueueState(
        tuple(Row(f"q-{n}", text) for n, text in enumerate(waiting, 1)), 9
    )
    state = turns.finish(state, ending)
    queue, changes = queue_rules.settle(queue, turns.queue_change_at_end(state, one_shot=False), "")
    after, events = turns.settle(state, changes, len(queue.waiting))
    assert (", ".join(map(told, events)), after.error, after.send_now) == (story, error, None)


@pytest.mark.parametrize(
    ("stop_reason", "clears"), [("end_turn", False), ("max_tokens", True), ("cancelled", True)]
)
def test_a_one_shot_chain_stops_at_any_unusual_ending(stop_reason, clears):
    finished = turns.finish(WORKING, TurnEnded(stop_reason))
    assert turns.queue_change_at_end(finished, one_shot=True).clear is clears


def test_closing_ends_the_turn_and_the_arm():
    after, events = turns.close(ARMED)
    assert (after, [told(event) for event in events]) == (
        TurnState("closed", 1),
        ["synthetic - 0", "closing"],
    )


CHECK = Check("make", rounds=2)
CHECKED = turns.add_check(WORKING, "turn-1", CHECK)
PAUSED = turns.pause(WORKING, ())
FINISHED = turns.finish(CHECKED, DONE)
CHECKING, _ = turns.start_check(FINISHED, CHECK)
RETRYING, _ = turns.finish_check(CHECKING, CheckDecision(CheckReport("make", False, 1)))
PASSED, _ = turns.finish_check(CHECKING, CheckDecision(CheckReport("make", True, 1)))


@pytest.mark.parametrize(
    ("state", "step"),
    [
        (IDLE, "idle"),
        (FOREIGN, "idle"),
        (turns.begin(IDLE, AgentPrompt("go"), "submit", "")[0], "waiting"),
        (turns.mark_sent(UNSENT), "with_agent"),
        (turns.finish(UNSENT, CANCELLED), "finished"),
        (PAUSED, "paused"),
        (turns.resume(PAUSED, "go on")[0], "with_agent"),
        (turns.finish(PAUSED, CANCELLED), "finished"),
        (FINISHED, "finished"),
        (CHECKING, "checking"),
        (RETRYING, "waiting"),
        (turns.hold_retry(replace(turns.mark_sent(RETRYING), foreign="f"), CROSSED), "waiting"),
        (PASSED, "finished"),
        (turns.settle(PASSED, (), 0)[0], "idle"),
        (turns.close(CHECKING)[0], "idle"),
    ],
)
def test_each_transition_leads_to_the_step_that_the_table_gives(state, step):
    assert state.step == step


@pytest.mark.parametrize(
    ("state", "to_stop"),
    [
        (IDLE, None),
        (UNSENT, None),
        (PAUSED, None),
        (WORKING, "turn-1"),
        (replace(WORKING, cancelling=True), None),
        (FOREIGN, "wake-1"),
        (CHECKING, None),
        (replace(CHECKING, foreign="wake-1"), "wake-1"),
    ],
)
def test_which_turn_a_cancel_asks_the_agent_to_stop(state, to_stop):
    after, turn_id = turns.request_cancel(state)
    assert (turn_id, turns.is_check_due(after)) == (to_stop, False)
    assert after.cancelling == (state.cancelling or to_stop is not None)

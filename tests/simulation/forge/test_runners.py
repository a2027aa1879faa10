import math
from dataclasses import replace

import pytest
import trio

from craze.runner import assignment, clean_up, issue_reader, post_delivery, prompts, steps
from craze.runner.assignment import _AssignmentActor
from craze.runner.conversation import Remark
from craze.runner.leases import Lease, LeaseKeeper
from craze.runner.progress import ProgressComment
from craze.runner.record import ON_THE_ISSUE
from craze.runner.trust import Trust
from tests.simulation.forge.runner_pulls import simulate_runner_pull
from tests.simulation.forge.runners import simulate_runners
from tests.simulation.harness import is_caught


@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 100), marks=pytest.mark.long)])
def test_the_invariants_hold_and_some_work_is_taken_over(seeds):
    assert sum(map(simulate_runners, seeds))


@pytest.mark.parametrize("seeds", [range(6), pytest.param(range(6, 30), marks=pytest.mark.long)])
def test_the_invariants_hold_in_review_and_some_work_is_taken_over(seeds):
    assert sum(map(simulate_runner_pull, seeds))


def test_a_comment_gets_all_its_time_to_arrive_after_a_lost_answer():
    simulate_runners(65992)


async def do_nothing(*_):
    pass


async def never(*_):
    await trio.sleep_forever()


async def never_beat(keeper, started):
    started(None)
    await trio.sleep_forever()


async def push_alone(keeper, update):
    await keeper._context.remote.push(update)


def lose_and_work_on(record, lost=steps.lost):
    return replace(lost(record), stopped=True)


async def trust_all(*_):
    return True


async def answer_on_the_issue(context, record, place, body, send=post_delivery._send):
    await send(context, record, ON_THE_ISSUE, body)


async def remove_any_branch(context, store, lease, pull):
    head = replace(pull.head, sha=await context.remote.fetch(store.record.branch))
    await clean_up.clean_up(context, store, lease, replace(pull, head=head))


FAULTS = {
    "no heartbeat": (LeaseKeeper, "beat", never_beat, "healthy runner"),
    "an early expiry": (Lease, "expires_at", 0, "before it had expired"),
    "no expiry": (Lease, "expires_at", math.inf, "got no answer"),
    "a bare push": (LeaseKeeper, "push_with", push_alone, "pushed without"),
    "no confirmation": (LeaseKeeper, "confirm", do_nothing, "commented without"),
    "no marker": (post_delivery, "_is_posted", do_nothing, "posted twice"),
    "no stop": (steps, "lost", lose_and_work_on, "two agents"),
    "no end": (LeaseKeeper, "end", do_nothing, "never ended"),
    "no withdrawal": (_AssignmentActor, "_wait_until_withdrawn", never, "closed issue"),
}
REVIEW_FAULTS = {
    "no follow-up": (issue_reader, "queue_follow_up", do_nothing, "got no answer"),
    "a turn for all": (Remark, "is_for", lambda *_: True, "talk cost a turn"),
    "no memory of talk": (prompts, "with_overheard", lambda *_: "", "never passed on"),
    "trust in all": (Trust, "covers", trust_all, "stranger's words"),
    "one place": (post_delivery, "_send", answer_on_the_issue, "wrong place|posted twice"),
    "no progress": (ProgressComment, "show", do_nothing, "progress comment is untrue"),
    "no base": (_AssignmentActor, "_queue_merge", do_nothing, "base stays out"),
    "no CI": (_AssignmentActor, "_watch_ci", do_nothing, "CI failure"),
    "no clean-up": (assignment, "clean_up", do_nothing, "branch was left"),
    "no deletion": (clean_up, "delete_sessions", do_nothing, "session was left"),
    "a careless clean-up": (assignment, "clean_up", remove_any_branch, "other work"),
}


@pytest.mark.long
@pytest.mark.parametrize("planted", FAULTS)
def test_a_fault_that_is_put_in_is_caught(planted, monkeypatch):
    owner, name, fault, complaint = FAULTS[planted]
    monkeypatch.setattr(owner, name, fault)
    assert is_caught(simulate_runners, complaint)


@pytest.mark.long
@pytest.mark.parametrize("planted", REVIEW_FAULTS)
def test_a_fault_that_is_put_into_the_review_is_caught(planted, monkeypatch):
    owner, name, fault, complaint = REVIEW_FAULTS[planted]
    monkeypatch.setattr(owner, name, fault)
    assert is_caught(simulate_runner_pull, complaint)

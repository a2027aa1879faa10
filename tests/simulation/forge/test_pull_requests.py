from dataclasses import replace

import pytest

from craze.forge import ci_rules, ci_watch
from craze.forge.description import new_description
from craze.forge.git_remote import RefUpdate
from craze.tasks import pull_request
from craze.tasks.pull_request import PullOpener
from craze.tasks.push import ForgeBranch, PushGuard
from tests.simulation.forge.ci_watches import simulate_ci_watch
from tests.simulation.forge.pull_requests import simulate_pull_request
from tests.simulation.harness import is_caught


def test_a_pull_request_is_opened():
    assert "opened" in simulate_pull_request(0)


@pytest.mark.long
def test_pull_requests_are_updated_refused_and_ended():
    wanted = {"updated", "conflict", "secret", "pull_merged"}
    for seed in range(99):
        if not (wanted := wanted.difference(simulate_pull_request(seed))):
            break
    assert not wanted


def test_a_session_is_told_of_more_failures_than_may_wake_it():
    assert any(simulate_ci_watch(seed) > 2 for seed in range(1000))


async def do_nothing(*_):
    pass


async def force(guard, remote, update):
    await remote.push(RefUpdate(f"+{update.commit}", update.ref))


async def claim_to_push(branch, guard):
    return branch.commit or await PUSH(branch, guard)


async def ignore_closed_ones(opener, branch):
    return await opener._forge.open_pull_from(branch.name)


def write_afresh(present, sections):
    return new_description(sections)


def forget_what_was_told(pull, sent, *receivers):
    return NOTICES(pull, (), *receivers)


def changed_notices(**changes):
    return lambda *given: [replace(each, **changes) for each in NOTICES(*given)]


PUSH, NOTICES = ForgeBranch.push, ci_rules.notices_for
FAULTS = {
    "no scan": (PushGuard, "objection", do_nothing, "secret was pushed"),
    "a forced push": (PushGuard, "send", force, "commit was lost"),
    "no second push": (ForgeBranch, "push", claim_to_push, "untrue"),
    "no look at closed ones": (PullOpener, "_find_pull", ignore_closed_ones, "second pull"),
    "a new description": (pull_request, "updated_description", write_afresh, "words were lost"),
    "no description": (PullOpener, "_update_description", do_nothing, "out of date"),
    "no merge": (ForgeBranch, "take_in", do_nothing, "did not finish"),
    "no record": (pull_request, "adopt_pull", do_nothing, "not watched"),
}
CAUGHT_BY = {"no scan": 7, "a forced push": 10, "a new description": 2, "no description": 6}
"""A seed is slow, so these are tried first."""
CI_FAULTS = {
    "no memory": (ci_rules, "notices_for", forget_what_was_told, "told twice"),
    "no second look": (ci_watch, "_settled", lambda record: record, "failure was never told"),
    "a wrong state": (ci_rules, "_FAILED", ("failure", "cancelled"), "untrue"),
    "no details": (ci_rules, "describe_failures", lambda *_: "", "no link"),
    "no wake": (ci_rules, "notices_for", changed_notices(wakes=False), "woke nobody"),
    "no limit": (ci_rules, "notices_for", changed_notices(wakes=True), "too often"),
    "no parent": (ci_watch, "_following_parent", lambda _: "", "parent was never"),
    "no poll": (ci_rules, "poll_delay", lambda *_: 3600, "outlived"),
}


@pytest.mark.long
@pytest.mark.parametrize("planted", FAULTS)
def test_a_fault_that_is_put_into_craze_pr_is_caught(planted, monkeypatch):
    owner, name, fault, complaint = FAULTS[planted]
    monkeypatch.setattr(owner, name, fault)
    assert is_caught(simulate_pull_request, complaint, [CAUGHT_BY.get(planted, 0), *range(60)])


@pytest.mark.long
@pytest.mark.parametrize("planted", CI_FAULTS)
def test_a_fault_that_is_put_into_the_ci_watch_is_caught(planted, monkeypatch):
    owner, name, fault, complaint = CI_FAULTS[planted]
    monkeypatch.setattr(owner, name, fault)
    assert is_caught(simulate_ci_watch, complaint)

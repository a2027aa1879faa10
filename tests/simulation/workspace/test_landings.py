from contextlib import nullcontext

import pytest

from craze.fleet import deletion
from craze.tasks import land, session_work, sync, trial
from craze.tasks.session_work import SessionWork
from craze.workspace.git import Git
from craze.workspace.landing import merging, target_move
from craze.workspace.landing.worktree_shell import WorktreeShell
from craze.workspace.worktrees import scratch
from protocol.times import format_time
from tests.simulation.harness import is_caught
from tests.simulation.workspace.landings import simulate_landings

FIRST_SEEDS = {
    "no lock": 14,
    "no look at markers": 19,
    "a forced move": 5,
    "a one-sided merge": 4,
    "no round": 4,
    "no look at turns": 3,
    "no note": 17,
    "a stop regardless": 53,
    "a late mark": 17,
    "no backup": 34,
    "no second try": 8,
    "no merge in a sync": 2,
    "a dry run that stages": 3,
    "no clearing up": 3,
}
"""A seed is slow, so the search for a rare fault begins where it last ended."""


def test_the_invariants_hold():
    assert any(line.startswith("landed") for line in simulate_landings(0))


@pytest.mark.long
def test_work_goes_back_and_a_landing_starts_over():
    unseen, seeds = {"sent back", "the session ran a turn; starting over"}, iter(range(5, 100))
    while unseen:
        said = str(simulate_landings(next(seeds)))
        unseen = {words for words in unseen if words not in said}


async def do_nothing(*_, **__):
    pass


async def no_lock(*_):
    return nullcontext()


async def claim_to_move(*_):
    return True


def moving_with(*words):
    async def move(shell, target, new):
        checkout = await target_move.target_checkout(shell.outside.directory, target)
        await Git(checkout).run(*words, new)
        return True

    return move


async def give_up(work, blocked):
    raise blocked


async def stop_regardless(session, **_):
    return await deletion.stopped_and_claimed(session)


async def stage_for_a_trial(session, worktree):
    await Git(worktree.path).run("add", "--all")


def a_minute_late(seconds):
    return format_time(seconds + 60)


OURS = (*merging.PLAIN_MERGE, "-Xours")
FAULTS = {
    "no check": (land._Lander, "_check", do_nothing, "not what the check passed"),
    "no lock": (land, "wait_for_lock", no_lock, "take turns"),
    "no look at markers": (SessionWork, "_refuse_markers", do_nothing, "markers landed"),
    "no move": (land, "move_target", claim_to_move, "untrue"),
    "a forced move": (land, "move_target", moving_with("reset", "--keep"), "work was lost"),
    "a hard reset": (land, "move_target", moving_with("reset", "--hard"), "edit was overwritten"),
    "only the ref": (land, "move_target", moving_with("reset", "--soft"), "did not follow"),
    "a one-sided merge": (merging, "PLAIN_MERGE", OURS, "a line was lost"),
    "no round": (SessionWork, "_send_back", give_up, "did not finish"),
    "no look at turns": (session_work, "require_idle", do_nothing, "half of a turn"),
    "no note": (land.LandResult, "after", lambda result, _: result, "went unreported"),
    "a stop regardless": (land, "stopped_and_claimed", stop_regardless, "cut off"),
    "a late mark": (land, "format_time", a_minute_late, "marked as landed"),
    "no backup": (WorktreeShell, "back_up", do_nothing, "commit was dropped"),
    "no second try": (session_work, "_FAILURES_OF_GIT", (), "has no reason"),
    "no merge in a sync": (sync, "merge_in", do_nothing, "did not bring"),
    "a dry run that stages": (trial, "_require_own_branch", stage_for_a_trial, "changed something"),
    "no clearing up": (scratch, "discard", do_nothing, "left its worktree"),
}


@pytest.mark.long
@pytest.mark.parametrize("planted", FAULTS)
def test_a_fault_that_is_put_in_is_caught(planted, monkeypatch):
    owner, name, fault, complaint = FAULTS[planted]
    first = FIRST_SEEDS.get(planted, 0)
    monkeypatch.setattr(owner, name, fault)
    assert is_caught(simulate_landings, complaint, range(first, first + 300))

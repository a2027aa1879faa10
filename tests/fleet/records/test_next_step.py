"""Each session's next step: the rule as a table, and its facts from real stores and worktrees."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from craze.cli.output.table import fitted
from craze.fleet.next_step import NextStep, SessionRecords, WorkFacts, next_step
from craze.fleet.next_step_finder import NextStepFinder
from craze.store.ci_records import CiRecord, PullState, save_ci
from craze.store.landings import Landing, save_landing
from craze.store.read_marks import mark_read, read_count
from craze.store.turn_results import ResultsState, ResultStore
from craze.workspace.diffs.comparison import WorkSize
from craze.workspace.worktrees.creation import create_worktree
from craze.workspace.worktrees.origin import WorktreeOrigin, origin_of
from protocol.control.results import CheckReport, ResultSummary, TurnResult
from protocol.times import format_time
from tests.support.repository import commit, git, repository, write

ID = "0198aaaa-0000-7000-8000-000000000001"
DONE = ResultSummary(number=1, status="completed", ended_at=format_time(200))
RED = replace(DONE, status="failed", check=CheckReport("make", passed=False, rounds=3))
NEW = {"last": DONE, "is_read": False}
NOTHING, WORK = WorkFacts(WorkSize(0, 0, 0)), WorkFacts(WorkSize(1, 5, 2))
DELIVERED = replace(WORK, is_delivered=True)


def landing(at, target="main"):
    return Landing(target=target, commit="c", added=9, removed=8, at=format_time(at))


def pull(state, ci="passing", head="h"):
    return PullState(number=7, url="", state=state, branch="b", head=head, ci=ci, failing=("lint",))


@pytest.mark.parametrize(
    ("records", "work", "expected"),
    [
        ({}, None, ("none", "", False, None)),
        ({"last": DONE}, NOTHING, ("none", "", False, None)),
        (NEW, None, ("unread", "", True, None)),
        ({**NEW, "last": replace(DONE, status="cancelled")}, None, ("none", "", False, None)),
        (NEW, WORK, ("ready to review", "", True, 5)),
        ({"pull": pull("open")}, WORK, ("ready to review", "", False, 5)),
        ({"pull": pull("closed", "failing")}, WORK, ("ready to review", "", False, 5)),
        ({"last": RED}, WORK, ("check failed", "make failed", False, 5)),
        ({"pull": pull("draft", "failing")}, WORK, ("check failed", "CI failed: lint", False, 5)),
        ({**NEW, "landing": landing(300)}, NOTHING, ("landed", "landed on main", False, 9)),
        ({"last": RED, "landing": landing(300)}, None, ("landed", "landed on main", False, 9)),
        ({**NEW, "landing": landing(100)}, NOTHING, ("unread", "", True, 9)),
        ({"last": DONE, "landing": landing(100)}, WORK, ("ready to review", "", False, 5)),
        ({"last": DONE}, DELIVERED, ("landed", "its target has this work", False, 5)),
        (
            {**NEW, "pull": pull("merged"), "pull_changed_at": 300},
            DELIVERED,
            ("landed", "merged as #7", False, 5),
        ),
        ({"pull": pull("merged")}, WORK, ("ready to review", "", False, 5)),
    ],
)
def test_the_rule(records, work, expected):
    step = next_step(SessionRecords(**records), work, is_busy=False)
    assert (step.step, step.reason, step.unread, step.added) == expected


def test_a_busy_session_has_no_step_and_keeps_its_lines():
    assert next_step(SessionRecords(**NEW), WORK, is_busy=True) == NextStep(added=5, removed=2)


async def found(finder, *, has_host=True):
    await finder.read_records({ID: has_host})
    await finder.measure(finder.unmeasured(), at_once=1)
    step = finder.step_of(ID, is_busy=False)
    return step.step, step.added


def end_turn(number):
    ResultStore(ID).save_state(ResultsState(count=number, last=replace(DONE, number=number)))


async def test_a_turn_is_unread_until_a_person_sees_it_or_a_later_one(home, monkeypatch):
    finder = NextStepFinder()
    end_turn(2)
    mark_read(ID, turn=1)
    with monkeypatch.context() as agent:
        agent.setenv("CRAZE_SESSION_ID", ID)
        mark_read(ID)
    assert await found(finder) == ("unread", None)
    mark_read(ID, turn=2)
    assert await found(NextStepFinder()) == ("none", None)

    state = ResultStore(ID).state()
    ResultStore(ID).save_state(replace(state, running=TurnResult(number=3, status="running")))
    mark_read(ID)
    assert await found(finder) == ("none", None)
    assert await found(finder, has_host=False) == ("unread", None)
    mark_read(ID, turn=3)
    assert await found(NextStepFinder(), has_host=False) == ("none", None)


def test_the_first_format_of_the_read_mark_opens(home):
    shutil.copytree(Path(__file__).parents[2] / "store/samples/results-1", ResultStore(ID).folder)
    assert read_count(ID) == 1


async def test_a_worktree_is_measured_again_only_when_something_changed(home):
    shop = repository(home / "shop", {"src/a.txt": "zero\n"})
    worktree, folder = await create_worktree(str(shop / "src"), ID, name="fix")
    assert origin_of(str(folder)) == WorktreeOrigin(str(shop / "src"), "craze/fix")
    finder = NextStepFinder()
    assert await found(finder) == ("none", None)
    write(folder, {"a.txt": "zero\none\n"})
    assert await found(finder) == ("none", None)
    end_turn(1)
    assert await found(finder) == ("ready to review", 1)
    mark_read(ID)
    await finder.read_records({ID: True})
    assert finder.unmeasured() == []

    pushed = commit(folder, {"b.txt": "b\n"})
    save_ci(ID, CiRecord(pull=pull("merged", head=pushed)))
    assert await found(finder) == ("landed", 2)
    write(folder, {"b.txt": "b\nc\n"})
    finder.forget(ID)
    assert await found(finder) == ("ready to review", 3)

    commit(folder, {})
    git(shop, "branch", "release", worktree.branch)
    save_landing(ID, landing(300, "release"))
    assert await found(finder) == ("landed", 9)


async def test_a_worktree_of_a_worktree_comes_from_the_users_checkout_wherever_git_is(home):
    shop = repository(home / "shop", {"a.txt": "zero\n"})
    git(shop, "init", "--separate-git-dir", home / "elsewhere")
    _, first = await create_worktree(str(shop), ID)
    _, second = await create_worktree(str(first), ID.replace("0001", "0002"), name="two")
    assert origin_of(str(second)) == WorktreeOrigin(str(shop), "craze/two")


@pytest.mark.parametrize(("how", "added"), [("--ff-only", None), ("--squash", 1)])
async def test_work_that_was_merged_by_hand_has_landed_and_a_mere_sync_has_not(home, how, added):
    shop, finder = repository(home / "shop", {"a.txt": "zero\n"}), NextStepFinder()
    worktree, folder = await create_worktree(str(shop), ID)
    commit(shop, {"a.txt": "one\n"})
    git(folder, "merge", "main")
    assert await found(finder) == ("none", None)
    commit(folder, {"b.txt": "b\n"})
    git(shop, "merge", how, worktree.branch)
    git(shop, "commit", "--allow-empty", "-m", "Merge")
    assert await found(finder) == ("landed", added)


@pytest.mark.parametrize(
    ("width", "expected"),
    [(40, "~/src/shop@craze/long-name"), (24, "…/shop@craze/long-name"), (14, "…/shop@craz…")],
)
def test_a_narrow_table_keeps_the_repository_before_the_branch(width, expected):
    rows = [("~/src/shop@craze/long-name", "")]
    assert fitted(rows, width, paths=0).strip() == expected

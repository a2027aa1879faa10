"""Trial landings: whom they blame, and that they leave everything as it was."""

import json
import shutil
import signal
from itertools import combinations

import pytest
import trio

from craze.tasks.culprits import find_culprits
from craze.tasks.land import LandOptions
from craze.tasks.trial import try_landing
from craze.workspace.cleanup import find_leftovers
from craze.workspace.worktrees.record import sessions_with_worktrees
from tests.support.repository import commit, contents, git
from tests.support.waiting import wait_until
from tests.tasks.landing_shop import Shop


@pytest.fixture
def shop(world):
    return Shop(world.workspace, world.home)


async def tried(shop, works, check):
    """Each problem's reason and the positions of its sessions, and the whole result."""
    sessions = [(await shop.session(files))[0] for files in works]
    result = await try_landing(sessions, LandOptions(check=check), shop.progress.append)
    ids = [each.id for each in sessions]
    assert sessions_with_worktrees() == sorted(ids)
    return [(each.reason, [*map(ids.index, each.sessions)]) for each in result.problems], result


@pytest.mark.parametrize(("size", "most_tries"), [(1, 4), (2, 9), (3, 14)])
async def test_bisection_finds_any_culprits_among_eight(size, most_tries):
    for guilty in combinations(range(8), size):
        tries = []

        async def fails(chosen, guilty=guilty, tries=tries):
            tries.append(chosen)
            return set(guilty) <= set(chosen)

        assert await find_culprits(range(8), fails) == [*guilty]
        assert len(tries) <= most_tries


async def test_a_culprit_is_not_paired_with_one_that_only_uncovers_it():
    async def fails(chosen):  # `a` hides the failure of `c`, unless `b` is there too.
        return "c" in chosen and ("a" not in chosen or "b" in chosen)

    assert await find_culprits("abc", fails) == ["c"]


async def test_the_pair_is_named_and_nothing_changes(shop, world):
    world.config('[worktree]\nsetup = "ls > seen.log"')
    made = [await shop.session({name: ""}) for name in "xyz"]
    commit(made[0][1], {})

    def state():
        places = [shop.root, *(path for _, path in made)]
        files = [(contents(each), git(each, "status", "-s")) for each in places]
        return files, shop.git("for-each-ref"), shop.git("worktree", "list")

    before, sessions = state(), [session for session, _ in made]
    check = 'test "$CRAZE_PORT" && ! { grep x seen.log && grep z seen.log; }'
    result = await try_landing(sessions, LandOptions(check=check), shop.progress.append)
    [problem] = result.problems
    assert (problem.reason, problem.output) == ("fails_together", "x\nz")
    assert (problem.sessions, state()) == ((sessions[0].id, sessions[2].id), before)


@pytest.mark.parametrize(
    ("check", "problems", "runs"),
    [
        ("false", [("target_fails", [])], 4),
        ("! test -e x", [("fails_alone", [0])], 4),
        ("test -e x && ! test -e y", [("fails_together", [0, 1])], 4),
        ("! mkdir ~/once", [("flaky", [])], 5),
    ],
)
async def test_who_is_blamed(shop, check, problems, runs):
    found, result = await tried(shop, [{"x": ""}, {"y": ""}], check)
    assert (found, result.runs, result.passed) == (problems, runs, ())


async def test_conflicts_are_named_and_the_rest_is_checked(shop):
    works = [{"a": "x"}, {"b": "x"}, {"a": "y"}, {"c": "<<<<<<< ours\n"}, {}]
    sessions = [(await shop.session(files))[0] for files in works]
    commit(shop.root, {"b": "moved"})
    result = await try_landing(sessions, LandOptions(check="grep x a"), shop.progress.append)
    ids = [each.id for each in sessions]
    assert [(p.reason, [*map(ids.index, p.sessions)], p.files) for p in result.problems] == [
        ("conflict", [3], ("c",)),
        ("no_changes", [4], ()),
        ("target_conflict", [1], ("b",)),
        ("conflict", [0, 2], ("a",)),
    ]
    assert (result.status, result.passed, result.runs) == ("failed", (ids[0],), 1)


async def test_a_worktree_that_is_off_its_branch_would_not_land(shop):
    session, path = await shop.session({"x": ""})
    git(path, "switch", "-qc", "own")
    result = await try_landing([session], LandOptions(), shop.progress.append)
    assert ([each.reason for each in result.problems], result.passed) == (["off_branch"], ())


@pytest.mark.skipif(not shutil.which("bwrap"), reason="no bubblewrap")
async def test_one_sandboxed_session_confines_the_setup_and_the_check(shop, world):
    sessions = [
        (await shop.session({"x": ""}))[0],
        (await shop.session({"y": ""}, sandbox=True))[0],
    ]
    world.config("[worktree]\nsetup = 'test $CRAZE_SANDBOXED'")
    options = LandOptions(check="test -e x -a -e y -a $CRAZE_SANDBOXED")
    result = await try_landing(sessions, options, shop.progress.append)
    assert (result.problems, len(result.passed)) == ((), 2)


def test_the_command_cleans_up_after_a_signal_and_after_a_killed_run(shop, world):
    session, _ = trio.run(shop.session, {"x": ""})
    command, began = ("craze", "land", session.id, "--dry-run", "--check"), world.home / "began"
    for ending, scratch_left in ((signal.SIGTERM, False), (signal.SIGKILL, True)):
        began.unlink(missing_ok=True)
        running = world.start(*command, f"touch {began}; exec sleep 600")
        wait_until(began.exists, "the check")
        running.process.send_signal(ending)
        running.process.wait()
        assert bool(trio.run(find_leftovers, [session.id])) == scratch_left
    done = world.run(*command, "test -e x", "--json")
    assert (done.returncode, json.loads(done.stdout)["passed"]) == (0, [session.id])
    assert shop.git("branch", "--format=%(refname:short)").count("craze/") == 1

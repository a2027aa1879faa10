import signal

import psutil
import pytest

from tests.forge_real.tripwire import Tripwire
from tests.runner.office import pushed_in

PUSH, COMMENT, PULL = "POST .*/git-receive-pack", "POST .*/comments", "POST .*/pulls"


@pytest.fixture
def tripwire(gitea):
    with Tripwire(gitea.url) as tripwire:
        yield tripwire


def assert_one_result(office, number):
    started, result = office.forge.posts(number)
    assert "An agent is working" in started
    assert office.forge.read(pushed_in(result), "runs") == "ran"
    assert len(office.forge.pulls()) == 1
    assert len(office.prompts()) == 1
    assert len(list(office.world.craze_home.glob("worktrees/sessions/*.json"))) == 1


def test_a_runner_that_is_killed_at_each_step_gives_one_result(office, tripwire):
    def kill_at(pattern):
        for when in ("before", "after"):
            tripwire.kill_at(pattern, when, lambda: office.runner)
            assert office.start().finish().returncode == -signal.SIGKILL, office.runner.stderr

    def kill_when(condition, what):
        office.start()
        office.until(condition, what)
        office.runner.signal(signal.SIGKILL)
        office.runner.finish()

    def held_until(name):
        return f"touch in-{name}; until test -e {name}; do sleep 0.1; done; rm in-{name}"

    def worktree():
        return next(world.craze_home.glob("worktrees/*/issue-*"), None)

    world = office.world
    office.connect("--check", held_until("checked"), "--ci-interval", "1h", url=tripwire.url)
    number = office.assign(f"sh echo ran >> runs; {held_until('worked')}; craze task list")
    kill_at(PUSH)  # The claim.
    kill_at(COMMENT)
    kill_when(lambda: world.processes("craze serve"), "a host to be spawned")
    kill_when(lambda: worktree() and (worktree() / "in-worked").exists(), "the turn")
    office.start()
    office.until(lambda: is_listening(office.runner.pid), "the proxy to be back")
    (worktree() / "worked").touch()
    office.until((worktree() / "in-checked").exists, "the check")
    office.runner.signal(signal.SIGKILL)
    office.runner.finish()
    (worktree() / "checked").touch()
    kill_at(PUSH)  # The branch.
    kill_at(PULL)
    kill_at(COMMENT)

    assert office.start("--once").finish().returncode == 0, office.runner.stderr
    assert_one_result(office, number)
    assert "Do a thing" in office.forge.posts(number)[-1], "the proxy kept its address"


def is_listening(pid):
    return any(each.status == "LISTEN" for each in psutil.Process(pid).net_connections())


def test_of_two_runners_that_claim_at_once_one_does_the_work(office, tripwire):
    for name in ("one", "two"):
        office.connect("--name", name, url=tripwire.url)
    number = office.assign("sh echo ran >> runs")
    tripwire.hold_for_two(PUSH)
    runners = [office.start("--once", "--name", name) for name in ("one", "two")]
    ends = [runner.finish() for runner in runners]
    assert [end.returncode for end in ends] == [0, 0], ends
    assert sorted("another runner has the claim" in end.stderr for end in ends) == [False, True]
    assert_one_result(office, number)

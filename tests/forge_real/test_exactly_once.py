import signal

import psutil
import pytest

from tests.forge_real.tripwire import Tripwire
from tests.runner.machine import pushed_in

PUSH, COMMENT, PULL = "POST .*/git-receive-pack", "POST .*/comments", "POST .*/pulls"


@pytest.fixture
def tripwire(gitea):
    with Tripwire(gitea.url) as tripwire:
        yield tripwire


def assert_one_result(machine, number):
    started, result = machine.forge.posts(number)
    assert "**Waiting** for review" in started
    assert machine.forge.read(pushed_in(result), "runs") == "ran"
    assert len(machine.forge.pulls()) == 1
    assert len(machine.prompts()) == 1
    assert len(list(machine.world.craze_home.glob("worktrees/sessions/*.json"))) == 1


def test_a_runner_that_is_killed_at_each_step_gives_one_result(machine, tripwire):
    def kill_at(pattern):
        for when in ("before", "after"):
            tripwire.kill_at(pattern, when, lambda: machine.runner)
            assert machine.start().finish().returncode == -signal.SIGKILL, machine.runner.stderr

    def kill_when(condition, what):
        machine.start()
        machine.until(condition, what)
        machine.runner.signal(signal.SIGKILL)
        machine.runner.finish()

    def held_until(name):
        return f"touch in-{name}; until test -e {name}; do sleep 0.1; done; rm in-{name}"

    def worktree():
        return next(world.craze_home.glob("worktrees/*/issue-*"), None)

    world = machine.world
    machine.connect("--check", held_until("checked"), "--ci-interval", "1h", url=tripwire.url)
    number = machine.assign(f"sh echo ran >> runs; {held_until('worked')}; craze task list")
    kill_at(PUSH)  # The claim.
    kill_at(COMMENT)
    kill_when(lambda: world.processes("craze serve"), "a host to be spawned")
    kill_when(lambda: worktree() and (worktree() / "in-worked").exists(), "the turn")
    machine.start()
    machine.until(lambda: is_listening(machine.runner.pid), "the proxy to be back")
    (worktree() / "worked").touch()
    machine.until((worktree() / "in-checked").exists, "the check")
    machine.runner.signal(signal.SIGKILL)
    machine.runner.finish()
    (worktree() / "checked").touch()
    kill_at(PUSH)  # The branch.
    kill_at(PULL)
    kill_at(COMMENT)

    assert machine.start("--once").finish().returncode == 0, machine.runner.stderr
    assert_one_result(machine, number)
    assert "Do a thing" in machine.forge.posts(number)[-1], "the proxy kept its address"


def is_listening(pid):
    return any(each.status == "LISTEN" for each in psutil.Process(pid).net_connections())


def test_of_two_runners_that_claim_at_once_one_does_the_work(machine, tripwire):
    for name in ("one", "two"):
        machine.connect("--name", name, url=tripwire.url)
    number = machine.assign("sh echo ran >> runs")
    tripwire.hold_for_two(PUSH)
    runners = [machine.start("--once", "--name", name) for name in ("one", "two")]
    ends = [runner.finish() for runner in runners]
    assert [end.returncode for end in ends] == [0, 0], ends
    assert sorted("another runner has the claim" in end.stderr for end in ends) == [False, True]
    assert_one_result(machine, number)

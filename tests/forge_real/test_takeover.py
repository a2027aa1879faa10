"""Two runners, each with a home and a clone of its own, as on two machines."""

import signal
from contextlib import closing

import pytest

from tests.runner.machine import RunnerMachine, pushed_in
from tests.support.repository import git
from tests.support.world import World

LEASE = ("--lease", "20s")


@pytest.fixture
def second(machine, tmp_path_factory, runtime_dir, programs):
    root, runtime = tmp_path_factory.mktemp("second"), runtime_dir / "2"
    runtime.mkdir(0o700)
    (root / "home").mkdir()
    with closing(World(root, home=root / "home", runtime_dir=runtime, programs=programs)) as world:
        yield RunnerMachine(world, machine.forge)


def states(machine):
    found = machine.json("runner", "status")["assignments"]
    return [(each["state"], each["mine"]) for each in found]


def test_a_killed_runners_issue_is_finished_by_a_second_with_one_result(machine, second):
    forge = machine.forge
    for each in (machine, second):
        each.connect("--no-sandbox")
    (machine.world.home / "stuck").touch()
    number = machine.assign("sh echo ran >> runs; while test -e ~/stuck; do sleep 0.1; done")
    machine.start(*LEASE)
    machine.until(machine.prompts, "the first turn")
    second.start(*LEASE).wait_for("another runner has the claim")
    assert (states(machine), states(second)) == ([("working", True)], [("held", False)])
    assert "(this one)" in machine.craze("runner", "status").stdout

    machine.runner.signal(signal.SIGKILL)
    result = second.post(number, "Pushed")
    assert forge.read(pushed_in(result), "runs") == "ran"

    (machine.world.home / "stuck").unlink()
    assert machine.start("--once", *LEASE).finish().returncode == 0, machine.runner.stderr
    assert "ended: another runner has the claim" in machine.runner.stderr
    machine.world.wait_for_no_processes("craze serve")
    progress, only_result = forge.posts(number)
    assert "Taken over" in progress
    assert only_result == result
    assert [each["head"]["sha"] for each in forge.pulls()] == [pushed_in(result)]
    assert states(machine) == [("held", False)]


def test_work_goes_on_from_its_branch_and_a_runner_that_wakes_adds_nothing(machine, second):
    forge = machine.forge
    for each in (machine, second):
        each.connect("--no-sandbox")
    number = machine.assign("sh echo one >> runs")
    machine.start(*LEASE)
    machine.post(number, "Pushed")
    (pull,) = forge.pulls()
    forge.comment("member", pull["number"], "@bot sh echo two >> runs; echo answered")
    machine.post(pull["number"], "answered")

    (machine.world.home / "stuck").touch()
    waiting = "while test -e ~/stuck; do sleep 0.1; done"
    forge.comment("member", number, f"@bot sh {waiting}; echo three >> runs; echo again")
    machine.until(lambda: len(machine.prompts()) == 3, "the third turn")
    machine.runner.signal(signal.SIGSTOP)
    try:
        second.start(*LEASE)
        result = second.post(number, "again")
        (machine.world.home / "stuck").unlink()
    finally:
        machine.runner.signal(signal.SIGCONT)
    machine.runner.wait_for("ended: another runner has the claim")
    assert forge.read(pushed_in(result), "runs").split() == ["one", "two", "three"]
    assert (len(forge.posts(number)), len(forge.posts(pull["number"]))) == (3, 1)
    assert pushed_in(result) in git(second.world.workspace, "ls-remote", "origin", "craze/*")

    second.runner.signal(signal.SIGKILL)
    forge.comment("member", number, "@bot sh cat runs; echo back")
    assert "three" in machine.post(number, "back"), "the first runner stood by"
    assert len(forge.pulls()) == 1


def test_each_assignment_gets_the_profile_as_it_is_then(machine):
    machine.connect("--no-push")
    machine.start()
    machine.post(machine.assign("sh echo 1 > one"), "on the runner's own")
    machine.connect("--push", "--check", "test -e two\ntest -s two")
    assert "The check passed." in machine.post(machine.assign("sh echo 2 > two"), "Pushed")

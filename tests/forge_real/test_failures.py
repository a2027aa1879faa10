import os
import signal

from craze.store.registry import live_hosts
from tests.runner.machine import pushed_in
from tests.support.repository import commit, git


def test_a_check_that_keeps_failing_is_reported_after_its_rounds(machine):
    # The complaint ends with the check's output, so the fake agent runs that.
    machine.connect("--check", "echo 'sh echo again >> tries'; exit 7")
    number = machine.assign("sh echo first > tries")
    assert machine.start("--once").finish().returncode == 0, machine.runner.stderr
    _, result = machine.forge.posts(number)
    assert "**The check still fails** after 3 rounds, with status 7." in result
    assert machine.forge.read(pushed_in(result), "tries").split() == ["first", "again", "again"]


def test_a_killed_host_a_reviewers_commit_and_a_label_put_on_again(machine, tmp_path):
    forge = machine.forge
    machine.connect()
    number, waiting = machine.assign("sleep 600"), machine.assign("sleep 600")
    machine.start("--max-concurrent", "1")
    machine.until(machine.prompts, "the first turn")
    if forge.posts(waiting):
        number, waiting = waiting, number
    assert forge.posts(waiting) == [], "a busy runner claims nothing"
    forge.unlabel("member", waiting)
    machine.runner.wait_for(f"#{waiting}: ended")

    (host,) = live_hosts()
    os.kill(host.pid, signal.SIGKILL)
    machine.post(number, "The session ended before its turn did")
    assert len(machine.prompts()) == 1, "a prompt is never replayed"
    forge.comment("member", number, "@bot sh echo 1 > one")
    machine.post(number, "Pushed")

    branch = forge.pulls()[0]["head"]["ref"]
    forge.clone(tmp_path)
    git(tmp_path, "switch", "-q", branch)
    commit(tmp_path, {"theirs": "A reviewer's own"})
    forge.push(tmp_path, branch)
    forge.comment("member", number, "@bot sh cp theirs two; echo copied")
    assert forge.read(pushed_in(machine.post(number, "copied")), "two") == "A reviewer's own"

    forge.edit("member", number, body="sh echo afresh")
    forge.unlabel("member", number)
    forge.label("member", number)
    machine.until(lambda: len(machine.prompts()) == 4, "a new assignment")
    assert "echo afresh" in machine.prompts()[-1]
    machine.until(lambda: len(live_hosts()) == 1, "the old one to stop")
    assert forge.posts(waiting) == []


def test_a_session_that_cannot_start_ends_the_assignment_with_its_reason(machine):
    machine.connect()
    machine.world.config('[worktree]\nsetup = "echo no disk; exit 3"\n')
    number = machine.assign("Anything")
    assert machine.start("--once").finish().returncode == 0, machine.runner.stderr
    assert "exit status 3: no disk" in machine.forge.posts(number)[-1]


def test_a_refused_push_is_tried_again_and_a_deleted_session_ends_its_assignment(machine):
    forge = machine.forge
    machine.connect()
    forge.call("owner", "PATCH", "", {"private": True})
    forge.call("owner", "POST", "/branch_protections", {"rule_name": "craze/*"})
    number = machine.assign("sh echo 1 > one")
    machine.start()
    machine.post(number, "the push was refused")
    forge.call("owner", "DELETE", "/branch_protections/craze%2F*")
    forge.comment("member", number, "@bot sh echo no change")
    assert forge.read(pushed_in(machine.post(number, "Pushed")), "one") == "1"

    (session,) = machine.world.craze_home.glob("worktrees/sessions/*.json")
    assert machine.craze("delete", session.stem).returncode == 0
    forge.comment("member", number, "@bot Go on")
    assert "remove the label and put it back" in machine.post(number, "was deleted")
    machine.runner.wait_for(f"#{number}: ended")

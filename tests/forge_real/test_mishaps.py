import os
import signal

from craze.store.registry import live_hosts
from tests.runner.office import pushed_in
from tests.support.repository import commit, git


def test_a_check_that_keeps_failing_is_reported_after_its_rounds(office):
    # The complaint ends with the check's output, so the fake agent runs that.
    office.connect("--check", "echo 'sh echo again >> tries'; exit 7")
    number = office.assign("sh echo first > tries")
    assert office.start("--once").finish().returncode == 0, office.runner.stderr
    _, result = office.forge.posts(number)
    assert "**The check still fails** after 3 rounds, with status 7." in result
    assert office.forge.read(pushed_in(result), "tries").split() == ["first", "again", "again"]


def test_a_killed_host_a_reviewers_commit_and_a_label_put_on_again(office, tmp_path):
    forge = office.forge
    office.connect()
    number, waiting = office.assign("sleep 600"), office.assign("sleep 600")
    office.start("--max-concurrent", "1")
    office.until(office.prompts, "the first turn")
    if forge.posts(waiting):
        number, waiting = waiting, number
    assert forge.posts(waiting) == [], "a busy runner claims nothing"
    forge.unlabel("member", waiting)
    office.runner.wait_for(f"#{waiting}: ended")

    (host,) = live_hosts()
    os.kill(host.pid, signal.SIGKILL)
    office.post(number, "The session ended before its turn did")
    assert len(office.prompts()) == 1, "a prompt is never replayed"
    forge.comment("member", number, "sh echo 1 > one")
    office.post(number, "Pushed")

    branch = forge.pulls()[0]["head"]["ref"]
    forge.clone(tmp_path)
    git(tmp_path, "switch", "-q", branch)
    commit(tmp_path, {"theirs": "A reviewer's own"})
    forge.push(tmp_path, branch)
    forge.comment("member", number, "sh cp theirs two; echo copied")
    assert forge.read(pushed_in(office.post(number, "copied")), "two") == "A reviewer's own"

    forge.edit("member", number, body="sh echo afresh")
    forge.unlabel("member", number)
    forge.label("member", number)
    office.until(lambda: len(office.prompts()) == 4, "a new assignment")
    assert "echo afresh" in office.prompts()[-1]
    office.until(lambda: len(live_hosts()) == 1, "the old one to stop")
    assert forge.posts(waiting) == []


def test_a_session_that_cannot_start_ends_the_assignment_with_its_reason(office):
    office.connect()
    office.world.config('[worktree]\nsetup = "echo no disk; exit 3"\n')
    number = office.assign("Anything")
    assert office.start("--once").finish().returncode == 0, office.runner.stderr
    assert "exit status 3: no disk" in office.forge.posts(number)[-1]


def test_a_refused_push_is_tried_again_and_a_deleted_session_ends_its_assignment(office):
    forge = office.forge
    office.connect()
    forge.call("owner", "PATCH", "", {"private": True})
    forge.call("owner", "POST", "/branch_protections", {"rule_name": "craze/*"})
    number = office.assign("sh echo 1 > one")
    office.start()
    office.post(number, "the push was refused")
    forge.call("owner", "DELETE", "/branch_protections/craze%2F*")
    forge.comment("member", number, "sh echo no change")
    assert forge.read(pushed_in(office.post(number, "Pushed")), "one") == "1"

    (session,) = office.world.craze_home.glob("worktrees/sessions/*.json")
    assert office.craze("delete", session.stem).returncode == 0
    forge.comment("member", number, "Go on")
    assert "remove the label and put it back" in office.post(number, "was deleted")
    office.runner.wait_for(f"#{number}: ended")

"""`--check`, as real commands."""

import signal

from tests.delegation.delegator import read
from tests.support.waiting import wait_until


def test_a_check_that_never_passes_uses_its_rounds_and_fails(user):
    check = r"echo run >> runs.log; printf '\033[2Jno good\n---\n'; exit 7"
    result = user.new("--check", check, "sh echo x > made", exits=3)
    assert result["check"] == {
        "command": check,
        "passed": False,
        "rounds": 3,
        "exitCode": 7,
        "output": "no good\n---",
    }
    assert (result["status"], result["files"], result["checkpoint"]) == ("failed", ["made"], 1)
    assert (user.world.workspace / "runs.log").read_text() == "run\n" * 3
    _, *stderr_file = user.prompts
    assert [("exit status 7" in each, each[-11:]) for each in stderr_file] == [
        (True, "no good\n---")
    ] * 2

    once = ("--check", check, "--check-rounds", "1")
    done = user.world.run("craze", "send", user.short, "--wait", *once, "hi")
    assert (done.returncode, len(user.prompts)) == (3, 4)
    assert "check output:\n  no good\n  ---\n---\nfailed" in done.stdout
    assert "\ncheck: failed with exit status 7 · 1 round · echo run" in done.stdout

    failed_turn = user.send("--check", "touch never", "run turnfail", exits=3)
    assert failed_turn["check"] == {"command": "touch never", "passed": False, "rounds": 0}
    assert not (user.world.workspace / "never").exists()


def test_a_check_outlives_its_client_and_only_a_signal_or_a_cancel_ends_it(user):
    world, check = user.world, "while test ! -e go; do sleep 0.0987; done; test -e good"

    def wait_for_the_check():
        wait_until(lambda: world.processes("-c while test"), "the check to start")

    command = user.start_new("--check", check, "sh echo x > made")
    wait_for_the_check()
    command.signal(signal.SIGTERM)
    result = read(command.finish(), 3)
    assert (result["status"], result["check"]["passed"]) == ("cancelled", False)
    assert not world.processes("-c while test")

    command = user.start("send", user.short, "--wait", "--check", check, "--check-rounds", "2", "b")
    wait_for_the_check()
    command.signal(signal.SIGKILL)
    (world.workspace / "go").touch()
    result = user.json("wait", user.short, exits=3)
    assert (result["status"], result["check"]["rounds"], len(user.prompts)) == ("failed", 2, 3)

    (world.workspace / "good").touch()
    again = user.json("wait", user.short, "--check", check)
    assert again["check"] == {"command": check, "passed": True, "rounds": 1, "exitCode": 0}
    assert (again["message"], len(user.prompts)) == (result["message"], 3)

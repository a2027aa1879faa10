"""`--check`, as real commands."""

import shlex
import signal

import trio
from trio.testing import MockClock

from craze.cli.parser import parse
from tests.delegation.desk import read
from tests.support.waiting import wait_until


def test_a_check_that_never_passes_uses_its_rounds_and_fails(desk):
    check = r"echo run >> runs.log; printf '\033[2Jno good\n---\n'; exit 7"
    result = desk.new("--check", check, "sh echo x > made", exits=3)
    assert result["check"] == {
        "command": check,
        "passed": False,
        "rounds": 3,
        "exitCode": 7,
        "output": "no good\n---",
    }
    assert (result["status"], result["files"], result["checkpoint"]) == ("failed", ["made"], 1)
    assert (desk.world.workspace / "runs.log").read_text() == "run\n" * 3
    _, *complaints = desk.prompts
    assert [("exit status 7" in each, each[-11:]) for each in complaints] == [
        (True, "no good\n---")
    ] * 2

    once = ("--check", check, "--check-rounds", "1")
    done = desk.world.run("craze", "send", desk.short, "--wait", *once, "hi")
    assert (done.returncode, len(desk.prompts)) == (3, 4)
    assert "check output:\n  no good\n  ---\n---\nfailed" in done.stdout
    assert "\ncheck: failed with exit status 7 · 1 round · echo run" in done.stdout

    failed_turn = desk.send("--check", "touch never", "run turnfail", exits=3)
    assert failed_turn["check"] == {"command": "touch never", "passed": False, "rounds": 0}
    assert not (desk.world.workspace / "never").exists()


def test_a_signal_or_a_timeout_ends_the_check_and_the_next_line_takes_it_up(desk, capfd):
    world, check = desk.world, "test -e go ||  sleep 987"

    def wait_for_the_check():
        wait_until(lambda: world.processes("-c test -e go"), "the check to start")

    command = desk.start_new("--check", check, "sh echo x > made")
    wait_for_the_check()
    command.signal(signal.SIGTERM)
    result = read(command.finish(), 3)
    assert (result["status"], result["check"]["passed"]) == ("cancelled", False)
    world.wait_for_no_processes("sleep 987")

    async def time_out_in_the_check():
        async with trio.open_nursery() as tasks:
            tasks.start_soon(parse(["wait", desk.short, "--timeout", "1h", "--check", check])[0])
            await trio.to_thread.run_sync(wait_for_the_check)
            clock.jump(3600)

    trio.run(time_out_in_the_check, clock=(clock := MockClock()))
    *_, headline, _, _, _, next_line = capfd.readouterr().out.splitlines()
    assert headline.startswith("running")
    world.wait_for_no_processes("sleep 987")
    assert next_line.endswith(f"--check '{check}' --check-rounds 3")
    (world.workspace / "go").touch()
    result = desk.json(*shlex.split(next_line)[2:])
    assert result["check"] == {"command": check, "passed": True, "rounds": 1, "exitCode": 0}
    assert (result["files"], len(desk.prompts)) == (["made"], 1)

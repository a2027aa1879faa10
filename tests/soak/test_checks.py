"""Each check fails when the harm that it looks for is done by hand."""

import pytest

from craze.store.claims import claim_session
from tests.soak import checks
from tests.soak.work.landing import Landing
from tests.soak.work.stored import runs_once
from tests.support.repository import git, write


def test_each_check_can_fail(machine):
    world = machine.world
    checks.check_all(machine)

    hung = machine.start("send", machine.fake, "--wait", machine.tagged("sleep 600"))
    with pytest.raises(AssertionError, match="a command hangs"):
        checks.no_command_hangs(machine, within=0.1)
    hung.process.kill()

    world.start("sleep", "600")
    with pytest.raises(AssertionError, match=r"orphans.*sleep 600"):
        checks.no_orphan(machine, within=0.1)

    with claim_session("nobodys", "0" * 12), pytest.raises(AssertionError, match=r"nobodys\.lock"):
        checks.no_stale_lock(machine, within=0.1)

    machine.prompt_log.write_text(machine.prompt_log.read_text() * 2)
    with pytest.raises(AssertionError, match="ran twice"):
        checks.no_prompt_ran_twice(machine)

    machine.converse(machine.native)
    [journal] = world.craze_home.glob(f"journal/*/*{machine.entry(machine.native)['incarnation']}*")
    machine.stop(machine.native)
    lines = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join(lines[:-8]))
    with pytest.raises(AssertionError, match="lacks events"):
        checks.all_that_was_seen_is_journaled(machine)

    for transcript in world.craze_home.glob("native/**/*.jsonl"):
        transcript.write_text("damaged\n" * 2)
    with pytest.raises(AssertionError, match=r"session\.reopen was refused"):
        checks.every_saved_session_loads(machine)


def test_each_check_of_a_landing_can_fail(machine):
    landing = Landing(machine)
    assert not landing.has_landed()
    landing.check_checkout()

    write(landing.root, {"untracked": "theirs\n"})
    with pytest.raises(AssertionError, match="an edit was lost"):
        landing.check_checkout()

    write(landing.root, {"a": "landed\n", "new": "landed\n", "gone": None})
    with pytest.raises(AssertionError, match="the checkout differs"):
        landing.check_checkout()

    git(landing.root, "commit", "-m", "A part", "a", "gone")
    with pytest.raises(AssertionError, match="a part landed"):
        landing.has_landed()

    git(landing.root, "add", "new")
    git(landing.root, "commit", "-m", "The rest", "new")
    with pytest.raises(AssertionError, match="more than one step"):
        landing.has_landed()


def test_each_check_of_stored_work_can_fail(machine):
    session, prompt = machine.fake, machine.tagged()

    def check():
        runs_once(machine, session, lambda: machine.times_heard(prompt), "hub", False, within=0.1)

    def take_turn(text):
        machine.run("send", session, "--wait", text)

    take_turn(machine.tagged())
    with pytest.raises(AssertionError, match="given it 0 times"):
        check()
    take_turn(prompt)
    check()
    take_turn(prompt)
    with pytest.raises(AssertionError, match="given it 2 times"):
        check()
    take_turn("run turnfail")
    with pytest.raises(AssertionError, match="did not complete"):
        check()

    machine.prompt(session, "sleep 600")
    assert machine.run("new", "--after", session, "later").returncode == 0
    with pytest.raises(AssertionError, match="the stored work to end"):
        check()
    with pytest.raises(AssertionError, match="this stored work to go"):
        checks.no_stored_work_is_left(within=0.1)

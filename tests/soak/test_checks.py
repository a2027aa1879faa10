"""Each check fails when the harm that it looks for is done by hand."""

import pytest

from craze.store.claims import claim_session
from tests.soak import checks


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

import pytest

from craze.workspace.worktrees import creation, ports, removal
from tests.simulation.harness import is_caught
from tests.simulation.workspace.test_landings import do_nothing, no_lock
from tests.simulation.workspace.worktrees import simulate_worktrees


def test_the_invariants_hold():
    assert "fix-2" in set().union(*map(simulate_worktrees, range(3)))


@pytest.mark.long
def test_each_kind_of_refusal_is_reached():
    unseen, seeds = {"is taken", "command failed", "has", "repaired"}, iter(range(56, 400))
    while unseen:
        unseen -= simulate_worktrees(next(seeds))


FAULTS = {
    "no lock": (creation, "take_worktrees_lock", no_lock, "share|was removed|already exists"),
    "no look at others' ports": (ports, "all_worktrees", list, "share their ports"),
    "no teardown": (removal, "tear_down", do_nothing, "teardown did not run"),
    "no look for work": (removal, "work_at_risk", do_nothing, "with work was removed"),
    "an old record stays": (creation, "drop_records_of", str, "share a name"),
    "no removal": (removal, "discard", do_nothing, "is left"),
}


@pytest.mark.long
@pytest.mark.parametrize("planted", FAULTS)
def test_a_fault_that_is_put_in_is_caught(planted, monkeypatch):
    owner, name, fault, complaint = FAULTS[planted]
    monkeypatch.setattr(owner, name, fault)
    assert is_caught(simulate_worktrees, complaint)

from contextlib import nullcontext

import pytest

from craze.tasks import land
from craze.tasks.session_work import SessionWork
from craze.workspace.landing import target_move
from tests.simulation.harness import is_caught
from tests.simulation.landings import simulate_landings


@pytest.mark.parametrize("seeds", [range(1), pytest.param(range(1, 8), marks=pytest.mark.long)])
def test_the_invariants_hold_and_some_work_goes_back(seeds):
    assert sum(map(simulate_landings, seeds))


async def do_nothing(*_):
    pass


async def no_lock(*_):
    return nullcontext()


async def claim_to_move(*_):
    return True


async def reset_the_target(shell, target, new):
    """It takes no notice of what the user has committed meanwhile."""
    checkout = await target_move.target_checkout(shell.outside.directory, target)
    await target_move.Git(checkout).run("reset", "--keep", new)
    return True


async def give_up(work, blocked):
    raise blocked


FAULTS = {
    "no check": (land._Lander, "_check", do_nothing, "not what the check passed"),
    "no lock": (land, "wait_for_lock", no_lock, "take turns"),
    "no look at markers": (SessionWork, "_refuse_markers", do_nothing, "markers landed"),
    "no move": (land, "move_target", claim_to_move, "untrue"),
    "a forced move": (land, "move_target", reset_the_target, "work was lost"),
    "no round": (SessionWork, "_send_back", give_up, "did not finish"),
}


@pytest.mark.long
@pytest.mark.parametrize("planted", FAULTS)
def test_a_fault_that_is_put_in_is_caught(planted, monkeypatch):
    owner, name, fault, complaint = FAULTS[planted]
    monkeypatch.setattr(owner, name, fault)
    assert is_caught(simulate_landings, complaint, range(40))

from collections import Counter

import pytest

from craze.workspace.checkpoints import checkpointer, open_turn, review, rewind_plan
from tests.simulation.harness import is_caught
from tests.simulation.workspace.rewinds import simulate_rewind


def test_a_rewind_harms_nobody():
    simulate_rewind(0)


@pytest.mark.long
def test_rewinds_are_refused_and_killed_and_leave_files():
    seen = Counter()
    for seed in range(1, 300):
        seen += simulate_rewind(seed)
        if seen.keys() >= {"refused", "killed", "others", "unsure", "only_copy"}:
            return
    pytest.fail(f"only these happened: {seen}")


def always(result):
    return lambda *_, **__: result


async def plan_nothing(header, _steps, _present, call):
    return rewind_plan.RewindPlan(header, call.turn, [])


FAULTS = {
    "all is its own": (open_turn, "author_of", always("own"), "somebody else's"),
    "nothing is its own": (open_turn, "author_of", always("other"), "its own edit stays"),
    "no care for copies": (rewind_plan, "_last_copies", always([]), "an only copy went"),
    "no list": (rewind_plan, "get_args", always(()), "not listed"),
    "an empty dry run": (review, "plan_rewind", plan_nothing, "did not predict"),
    "no undo": (checkpointer, "_stacking", always(0), "an undo"),
}


@pytest.mark.long
@pytest.mark.parametrize("planted", FAULTS)
def test_a_fault_that_is_put_in_is_caught(planted, monkeypatch):
    owner, name, fault, complaint = FAULTS[planted]
    monkeypatch.setattr(owner, name, fault)
    assert is_caught(simulate_rewind, complaint)

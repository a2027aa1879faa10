import math

import pytest
import trio

from craze.gateways.mcp import commands, tools
from tests.simulation.gateways.mcp_gateway import FATES, simulate_mcp
from tests.simulation.harness import is_caught


def test_the_invariants_hold_and_every_fate_is_answered():
    calls = [call for seed in range(40) for call in simulate_mcp(seed)]
    assert {call.fate for call in calls if call.answer} == set(FATES)
    assert any(call.runs and call.cancelled_at is not None and not call.answer for call in calls)


async def run_twice(*arguments, real=commands.run_command):
    await real(*arguments)
    return await real(*arguments)


async def run_shielded(*arguments, real=commands.run_command):
    with trio.move_on_after(2000, shield=True):
        return await real(*arguments)


async def leave_alone(_):
    pass


def keep_the_first(stdout, notes, real=commands.CommandOutput, kept={}):  # noqa: B006
    return kept.setdefault("first", real(stdout, notes))


FAULTS = {
    "no look at the status": (commands, "_RESULT_EXITS", range(-9, 9), "untrue"),
    "one output for all": (commands, "CommandOutput", keep_the_first, "another call's"),
    "a repeat": (commands, "run_command", run_twice, "ran twice"),
    "no cancel": (commands, "run_command", run_shielded, "was left|outlived"),
    "no kill": (commands, "_kill", leave_alone, "cancel its turn"),
    "no bound": (tools, "OVERRUN_SECONDS", math.inf, "in time"),
}


@pytest.mark.long
@pytest.mark.parametrize("planted", FAULTS)
def test_a_fault_that_is_put_in_is_caught(planted, monkeypatch):
    owner, name, fault, complaint = FAULTS[planted]
    monkeypatch.setattr(owner, name, fault)
    assert is_caught(simulate_mcp, complaint)

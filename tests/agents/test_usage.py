"""What a turn is charged with, when an agent names only its session's totals."""

import sys

import pytest
import tomlkit

from craze.agents.usage import UsageMeter
from protocol.control.settings import PICO_PER_USD, Spend
from tests.delegation.delegator import Delegator

EARLIER = Spend(output=4, cost_pico_usd=4 * PICO_PER_USD)
NAMES_THE_PROMPT_AS_ITS_TOTAL = """
import json
print(json.dumps({"type": "system", "subtype": "init", "session_id": "id-1"}))
print(json.dumps({"type": "result", "total_cost_usd": float(input())}))
"""


@pytest.mark.parametrize(
    ("earlier", "totals", "charged"),
    [
        (None, [5, 7], [5, 2]),
        (EARLIER, [5, 7], [1, 2]),
        (EARLIER, [0, 5], [0, 1]),
        (EARLIER, [3, 7], [3, 4]),
    ],
    ids=["new", "counts on", "counts on later", "starts over"],
)
def test_a_turn_is_charged_with_the_increase(earlier, totals, charged):
    meter = UsageMeter(earlier)
    for total, expected in zip(totals, charged, strict=True):
        meter.begin_turn()
        meter.set_session_cost(total)
        meter.set_session_tokens(Spend(output=total))
        usage = meter.event.state.usage
        assert usage.turn == Spend(output=expected, cost_pico_usd=expected * PICO_PER_USD)
        assert usage.session == Spend(output=total, cost_pico_usd=total * PICO_PER_USD)


def test_what_is_named_turn_by_turn_owes_nothing_to_an_earlier_run():
    meter = UsageMeter(EARLIER)
    meter.begin_turn()
    meter.add_cost(5)
    meter.add_tokens(Spend(output=5))
    assert meter.event.state.usage.turn == Spend(output=5, cost_pico_usd=5 * PICO_PER_USD)


def test_the_first_turn_after_a_load_is_not_charged_with_the_earlier_ones(world):
    user, command = Delegator(world), [sys.executable, "-Sc", NAMES_THE_PROMPT_AS_ITS_TOTAL]
    agents = {"claude-cli": {"command": command}}
    world.config(tomlkit.dumps({"provider": "claude-cli", "agents": agents}))
    user.new("4")
    assert world.run("craze", "stop", user.short).returncode == 0
    usage = user.send("5")["usage"]
    assert usage["turn"]["costPicoUsd"] == PICO_PER_USD
    assert usage["session"]["costPicoUsd"] == 5 * PICO_PER_USD

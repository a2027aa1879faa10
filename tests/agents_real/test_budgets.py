"""Budgets and `craze usage` with real agents, which report their use in different ways."""

import json

import pytest

from protocol.control.asks import Answer
from tests.agents_real.hosted import Hosted
from tests.agents_real.test_limits import install


@pytest.mark.parametrize(
    ("name", "flag"),
    [("claude", "--max-cost=0.000001"), ("codex", "--max-tokens=1"), ("opencode", "--max-time=1s")],
)
def test_a_used_up_budget_holds_the_work_until_a_person_raises_it(world, lab, name, flag):
    lab.configure(name)
    session = Hosted(world)
    result = session.new("RUN: sleep 2", flag)
    if result["status"] == "completed":  # The agent told its use only as the turn ended.
        result = session.send("SAY: more")
    ask = session.ask_of(result)
    assert "is used up" in ask.questions[0].prompt
    more = "1h" if "time" in flag else "900000"
    assert session.answer(ask, Answer(texts={"budget": more}))["status"] == "completed"
    session.command("stop")
    session.send("SAY: again")
    session.command("stop")
    info = json.loads(world.run("craze", "info", "--json", session.id).stdout)
    total = json.loads(world.run("craze", "usage", "--json").stdout)["total"]
    assert total["tokens"]["total"] == info["tokens"]["total"]
    assert (total["cost"] or {}).get("usd") == pytest.approx((info["cost"] or {}).get("usd"))


def test_a_cost_cap_is_refused_for_codex(world, lab):
    lab.configure("codex")
    refused = world.run("craze", "new", "--max-cost", "1", "SAY: hello")
    assert (refused.returncode != 0, "codex reports no cost" in refused.stderr) == (True, True)


def test_native_needs_a_price_for_a_cost_cap_and_stops_between_requests(world, lab, model):
    url, beside = model
    install(world, lab, "native", url)
    refused = world.run(*beside, "craze", "new", "--wait", "--max-cost", "1", "SAY: hello")
    assert "has no price" in refused.stderr
    steps = "RUN: touch a\nRUN: sleep 5\nRUN: touch c"
    result = Hosted(world, beside).new(steps, "--max-tokens=200")
    assert (result["status"], (world.workspace / "c").exists()) == ("needs_input", False)

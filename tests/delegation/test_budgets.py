"""Budgets through the commands: across a load, a child, a fork and a purge."""

import pytest

from tests.delegation.delegator import Delegator

pytestmark = pytest.mark.long


def test_a_budget_outlasts_a_load_and_binds_children_and_forks(world):
    def refusal(*words, **options):
        done = world.run("craze", *words, **options)
        assert done.returncode != 0, done.stdout
        return done.stderr

    def is_held(*words, **options):
        done = world.run("craze", *words, "--wait", "--json", **options)
        return '"needs_input"' in done.stdout and "$0.20 is used up" in done.stdout

    user = Delegator(world)
    user.configure("usage")
    assert "--max-cost must be" in refusal("new", "--max-cost", "lots", "x")
    inside = {"CRAZE_SESSION_ID": user.new("--max-cost", "0.20", "one")["session"]}
    world.run("craze", "stop", user.short)
    assert is_held("send", user.short, "two")
    assert is_held("fork", user.short, "--in-place", "--max-cost", "99")
    assert is_held("new", "--max-cost", "99", "child", env=inside)
    assert "reports no cost" in refusal("new", "--provider", "demo", "child", env=inside)
    assert user.prompts == ["one"]

    assert world.run("craze", "answer", user.short, "ask-budget-1", "--text", "5").returncode == 0
    assert user.json("wait", user.short)["status"] == "completed"
    before = user.json("usage")["total"]["cost"]["usd"]
    assert world.run("craze", "purge", "--children", user.short).returncode == 0
    assert user.json("usage")["total"]["cost"]["usd"] >= before >= 0.25

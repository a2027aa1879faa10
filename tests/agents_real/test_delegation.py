"""A script's round with a real agent: a task, a stop, and a follow-up that reloads the session."""

import pytest

from tests.delegation.delegator import Delegator


@pytest.mark.parametrize("name", ["opencode", "claude"])
def test_a_follow_up_after_a_stop_has_the_first_tasks_context(world, lab, name):
    user = Delegator(world)
    lab.configure(name)
    first = user.new("RUN: echo made-$((6 * 7))")
    assert "made-42" in first["message"]
    assert first["toolCalls"] == 1
    assert world.run("craze", "stop", user.short).returncode == 0
    assert "RUN: echo made-" in user.send("RECALL:")["message"]

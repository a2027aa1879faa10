"""A real agent's ask, answered from the inbox, and a message that wakes it after a stop."""

import json

import pytest

from tests.delegation.delegator import Delegator
from tests.support.waiting import wait_until


@pytest.mark.parametrize("name", ["opencode", "claude"])
def test_an_ask_is_answered_from_the_inbox_and_a_message_wakes_the_agent(world, lab, name):
    user = Delegator(world)
    lab.configure(name)
    short = user.json("new", "--no-force", "RUN: touch made.txt")["session"]["sessionId"][-8:]
    assert user.json("wait", short, exits=4)["status"] == "needs_input"
    [ask] = user.json("asks")["asks"]
    assert ask["permission"]["command"] == "touch made.txt"
    assert user.json("answer", short, ask["id"], "--allow")["outcome"] == "allowed"
    user.json("wait", short)
    assert (world.workspace / "made.txt").exists()

    assert world.run("craze", "stop", short).returncode == 0
    assert user.json("msg", "send", short, "main has moved")["wakes"]
    wait_until(
        lambda: "> main has moved" in json.dumps(lab.model_requests(name)), "the wake", within=240
    )

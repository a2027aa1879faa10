"""Real agents report their calls in time for craze to tell their changes from the user's."""

import json

import pytest

from tests.agents_real.test_matrix import EVERY
from tests.delegation.delegator import Delegator, read
from tests.lab.agents import KEY
from tests.support.repository import contents, repository, write
from tests.support.waiting import wait_until


# craze does not know codex-zed by that name, nor so that it reports its commands late.
@pytest.mark.parametrize("name", sorted({*EVERY, "grok"} - {"codex-zed"}))
def test_a_commands_changes_are_the_agents_and_the_users_are_not(world, lab, name):
    script = "echo new > made; rm gone; echo more >> edited"
    repository(world.workspace, {"script": script, "gone": "x\n", "edited": "x\n"})
    before, user = contents(world.workspace), Delegator(world)
    world.env["XAI_API_KEY"] = KEY
    lab.configure(name)
    assert user.new("RUN: sh script")["files"] == ["edited", "gone", "made"]

    talking = user.start("send", user.short, "--wait", "SLOW: 3")
    wait_until(lambda: "SLOW: 3" in json.dumps(lab.model_requests(name)), "the turn to begin")
    write(world.workspace, {"notes": "mine\n"})
    assert read(talking.finish(), 0)["files"] == []
    assert world.run("craze", "rewind", user.short, "--turn", "1").returncode == 0
    assert contents(world.workspace) == before | {"notes": (b"mine\n", 0)}

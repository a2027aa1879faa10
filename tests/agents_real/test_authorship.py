"""Real agents report their calls in time for craze to tell their changes from the user's."""

import json

import pytest

from tests.agents_real.test_matrix import EVERY
from tests.delegation.desk import Desk, read
from tests.support.repository import contents, repository, write
from tests.support.waiting import wait_until


@pytest.mark.parametrize("name", dict.fromkeys([*EVERY, "grok"]))
def test_a_commands_changes_are_the_agents_and_the_users_are_not(world, lab, name):
    script = "echo new > made; rm gone; echo more >> edited"
    repository(world.workspace, {"script": script, "gone": "x\n", "edited": "x\n"})
    before, desk = contents(world.workspace), Desk(world)
    lab.configure(name, stock_permissions=True)

    talking = desk.start("new", "--wait", "SLOW: 3")
    wait_until(lambda: "SLOW: 3" in json.dumps(lab.model_requests(name)), "the turn to begin")
    write(world.workspace, {"notes": "mine\n"})
    result = read(talking.finish(), 0)
    desk.short = result["short"]
    assert result["files"] == []

    assert desk.send("RUN: sh script")["files"] == ["edited", "gone", "made"]
    assert world.run("craze", "rewind", desk.short, "--turn", "1").returncode == 0
    assert contents(world.workspace) == before | {"notes": (b"mine\n", 0)}

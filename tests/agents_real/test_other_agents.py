"""The basic scenes with the lab's other agents, or their start as far as the login."""

import pytest

from craze.agents.providers import find_provider
from craze.store.config import Config
from tests.agents_real.hosted import PATIENCE, Hosted
from tests.lab.other_agents import OTHER_AGENTS
from tests.support.waiting import wait_until

NEED_AN_ACCOUNT = ["auggie", "droid", "qoder"]


@pytest.mark.parametrize("name", OTHER_AGENTS)
def test_the_lab_starts_it_as_craze_does(name):
    assert OTHER_AGENTS[name].arguments == find_provider(name, Config()).arguments


@pytest.mark.parametrize("name", sorted(set(OTHER_AGENTS) - {"openclaw", *NEED_AN_ACCOUNT}))
def test_a_turn_and_a_reload(world, lab, name):
    lab.configure(name, stock_permissions=True)
    session = Hosted(world)
    first = session.new("RUN: echo $((6 * 7))")
    assert first["status"] == "completed", first
    # fast-agent has no tools unless it is given some.
    assert ("Lab session" if name == "fast-agent" else "42") in first["message"]
    session.command("stop")
    second = session.send("SAY: back again")
    assert second["status"] == "completed", second
    requests = map(str, lab.model_requests(name))
    assert any("back again" in each and "6 * 7" in each for each in requests)
    session.command("stop")


@pytest.mark.parametrize("name", NEED_AN_ACCOUNT)
def test_it_stops_at_its_login_and_craze_says_how_to_log_in(world, lab, name):
    lab.configure(name)
    assert "; to log in, " in Hosted(world).new("SAY: hi")["error"]["message"]


@pytest.mark.timeout(2 * PATIENCE)
def test_openclaw_replies(world, lab):
    """The lab starts its gateway too, which can take minutes."""
    lab.configure("openclaw")
    command = world.start("craze", "prompt", "hi")
    wait_until(lambda: command.process.poll() is not None, "the reply", within=PATIENCE)
    assert "Hello from the scripted model." in command.finish().stdout

"""What the lab's agents take beyond a prompt's text, and what they say that they have used."""

import json
import sys

import pytest
import tomlkit
from PIL import Image

from protocol.control.commands import Prompt
from tests.agents_real.hosted import Hosted
from tests.lab import mcp_server
from tests.support.waiting import wait_until


@pytest.fixture
def listed(world):
    return world.root / "listed"


@pytest.fixture
def session(world, lab, listed, name):
    env = {"LISTED": str(listed)}
    server = {"command": sys.executable, "args": [mcp_server.__file__], "env": env}
    config = lab.configure(name, stock_permissions=True)
    world.config(config.read_text() + tomlkit.dumps({"mcp": {"lab": server}}))
    return Hosted(world)


@pytest.mark.parametrize("name", ["opencode", "gemini", "claude", "codex", "codex-zed", "pi"])
def test_mcp_servers_images_and_context(world, lab, session, listed, name):
    assert session.new("SAY: hi")["status"] == "completed"
    assert session.snapshot.settings.usage.context_window > 0
    if name != "pi":  # Its adapter takes the list, and Pi never sees it.
        wait_until(listed.exists, "the agent to list the server's tools")

    image = world.workspace / "red.png"
    Image.new("RGB", (64, 64), "red").save(image)
    session.call(Prompt(mode="queue", text="SAY: seen", images=(str(image),)))
    assert session.wait()["status"] == "completed"
    assert "iVBORw0KGgo" in json.dumps(lab.model_requests(name))  # A PNG, in base64.


@pytest.mark.parametrize(
    ("name", "tool"),
    [("opencode", "lab_ping"), ("gemini", "mcp_lab_ping"), ("claude", "mcp__lab__ping")],
)
def test_no_force_asks_before_a_tool_of_an_mcp_server(session, listed, tool):
    session.new("SAY: hi", "--no-force")
    wait_until(listed.exists, "the agent to list the server's tools")
    assert "pong" in session.decide(session.send(f"TOOL: {tool}"), "allow_once")["message"]


@pytest.mark.parametrize("name", ["claude-cli", "codex-cli", "pi-cli"])
def test_like_turns_add_up_to_twice_one(session):
    session.new("SAY: one")
    first = session.snapshot.settings.usage.session
    session.send("SAY: two")
    both = session.snapshot.settings.usage.session
    assert both.output == 2 * first.output > 0
    assert both.cost_pico_usd == pytest.approx(2 * first.cost_pico_usd)


@pytest.mark.parametrize("name", ["claude", "claude-cli", "codex-cli"])
def test_a_turn_after_a_load_is_not_charged_with_the_one_before(session):
    first = session.new("SAY: one")["usage"]["session"]
    session.command("stop")
    usage = session.send("SAY: two")["usage"]
    assert usage["turn"]["output"] == first["output"] > 0
    assert usage["turn"]["costPicoUsd"] == usage["session"]["costPicoUsd"] - first["costPicoUsd"]

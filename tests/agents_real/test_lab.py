"""The lab itself works, apart from craze: look here first when every other test fails."""

import pytest

from tests.fake_agent.client import Client


@pytest.mark.parametrize("name", ["opencode", "gemini", "claude", "codex", "codex-zed", "pi"])
def test_an_agent_answers_from_the_scripted_model(world, lab, name):
    agent = Client(world, *lab.command(name), env=lab.env(name))
    agent.open()
    said = agent.turn("SAY: from the lab")
    running = [process.pid for process in world.processes()]
    agent.close()
    assert "from the lab" in said
    assert agent.process.pid in running
    assert any("SAY: from the lab" in str(request) for request in lab.model_requests(name))


@pytest.mark.parametrize("stock", [False, True])
def test_opencode_asks_only_with_the_labs_settings(world, lab, stock):
    env = lab.env("opencode", stock_permissions=stock)
    agent = Client(world, *lab.command("opencode"), env=env)
    agent.open()
    agent.turn("RUN: touch made")
    agent.close()
    asked = any(message.get("method") == "session/request_permission" for message in agent.heard)
    assert asked != stock

"""The lab's scripts work from any directory, and its model follows the prompt in each API."""

import sys
from pathlib import Path

import httpx2
import pytest

from tests.fake_agent.client import Client
from tests.lab.agents import AGENTS
from tests.lab.other_agents import ALL_AGENTS

LAB = Path(__file__).parent
PROMPT, SCHEMA = "RUN: echo hi", {"properties": {"command": {"type": "string"}}}
MESSAGES = [{"role": "user", "content": PROMPT}]
SHELL = {"name": "bash", "parameters": SCHEMA}
REQUESTS = {
    "/v1/chat/completions": {"messages": MESSAGES, "tools": [{"function": SHELL}]},
    "/v1/responses": {"input": PROMPT, "tools": [SHELL]},
    "/v1/messages": {"messages": MESSAGES, "tools": [{"name": "bash", "input_schema": SCHEMA}]},
    "/v1beta/models/m:generateContent": {
        "contents": [{"parts": [{"text": PROMPT}]}],
        "tools": [{"functionDeclarations": [SHELL]}],
    },
}


def test_the_model_calls_the_shell_in_every_api(world):
    server = world.start(sys.executable, LAB / "model_server.py")
    server.wait_for("\n")
    with httpx2.Client(base_url=server.stdout.strip(), timeout=60, trust_env=False) as http:
        for path, body in REQUESTS.items():
            for stream in (False, True):
                assert "echo hi" in http.post(path, json=body | {"stream": stream}).text
        assert http.post("/v1/messages", json={}).status_code == 400


def test_an_agent_that_is_not_installed_is_listed_and_refused(world):
    listed = world.run(sys.executable, LAB / "real_agent.py", "list").stdout.splitlines()
    assert [line.split()[:2] for line in listed] == [[name, "missing"] for name in ALL_AGENTS]
    refused = world.run(sys.executable, LAB / "real_agent.py", "run", "pi")
    [line] = refused.stderr.splitlines()
    assert (refused.returncode, line.endswith("install pi")) == (1, True)


@pytest.mark.parametrize(
    ("name", "setting"),
    [("opencode", '"permission"'), ("claude", "defaultMode"), ("codex", "INITIAL_AGENT_MODE")],
)
def test_permission_settings_can_be_left_out(name, setting):
    assert setting in repr(AGENTS[name].setup("url", True))
    assert setting not in repr(AGENTS[name].setup("url", False))


def test_the_bench_agent_needs_nothing_installed_and_keeps_nothing(world):
    agent = Client(world, sys.executable, "-IS", LAB / "bench_agent.py", "acp")
    agent.open()
    said = agent.turn("flood 3")
    agent.close()
    assert said == "0\n1\n2\n"
    assert list(world.home.iterdir()) == []

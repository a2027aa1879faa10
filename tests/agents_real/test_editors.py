"""`craze acp` under ACP clients that others wrote, with a real agent behind it."""

import asyncio
import json
import subprocess
import sys

import acp
import pytest
from acp.schema import (
    AllowedOutcome,
    EnvVariable,
    McpServerStdio,
    RequestPermissionResponse,
    TextContentBlock,
)

from tests.agents_real.conftest import INSTALLER_ENV
from tests.gateways.editor import hold_to_schema
from tests.lab import mcp_server
from tests.lab.agents import CACHE
from tests.support.waiting import wait_until

ACPX = "acpx@0.19.1"
INSTALL = f"""
from tests.lab.install import CACHE, install_node, install_packages, installing
with installing():
    install_node()
    install_packages(CACHE / "{ACPX}", ["{ACPX}"])
"""


@pytest.fixture
def acpx(world):
    if not (CACHE / ACPX / "installed").exists():
        subprocess.run([sys.executable, "-c", INSTALL], env=INSTALLER_ENV, check=True)
    program = CACHE / ACPX / "node_modules/.bin/acpx"
    return CACHE / "node/bin/node", program, "--agent", "craze acp", "--format", "json"


def checked(output):
    """The messages that craze sent, of those in both directions that acpx prints."""
    methods, received = {}, []
    for message in map(json.loads, output.splitlines()):
        method = message.get("method", "")
        if method in ("session/update", "session/request_permission", "$/cancel_request"):
            received.append(message)
        elif method:
            methods[message.get("id")] = method
        elif "outcome" not in message.get("result", {}):
            received.append(message)
    hold_to_schema(received, methods)
    return methods.values(), json.dumps(received)


def test_a_session_begun_in_acpx_is_answered_in_the_tui_and_loads_in_acpx_again(
    world, lab, tmux, acpx
):
    lab.configure("opencode")
    assert world.run(*acpx, "sessions", "new").returncode == 0
    # The first command keeps the turn busy, so that the second asks when acpx is no more.
    gate = world.fifo()
    first = world.start(*acpx, "--approve-all", "prompt", f"RUN: touch begun; cat {gate}")
    wait_until((world.workspace / "begun").exists, lambda: first.stdout + first.stderr)
    (session,) = json.loads(world.run("craze", "ps", "--json").stdout)["sessions"]
    session_id = session["sessionId"]
    assert world.run("craze", "send", session_id, "RUN: echo answered > proof").returncode == 0
    for process in world.processes("acpx") + world.processes("craze acp"):
        process.kill()
    world.wait_for_no_processes("acpx")
    world.release(gate)

    terminal = tmux.start("craze", "attach", session_id)
    terminal.wait_for("Allow once")
    terminal.keys("C-M-y")
    wait_until((world.workspace / "proof").exists, terminal.screen)
    assert world.run("craze", "wait", session_id).returncode == 0

    again = world.run(*acpx, "prompt", "RECALL:")
    assert again.returncode == 0, again.stderr
    methods, sent = checked(again.stdout)
    assert "session/load" in methods
    assert "session/new" not in methods
    assert "proof" in sent
    terminal.wait_for("RECALL:")


class SdkClient:
    def __init__(self):
        self.updates, self.asked = [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call)
        once = next(each.option_id for each in options if each.kind == "allow_once")
        return RequestPermissionResponse(outcome=AllowedOutcome(outcome="selected", option_id=once))

    def text(self, kind):
        return "".join(each.content.text for each in self.updates if each.session_update == kind)


@pytest.mark.parametrize("agent", ["opencode", "claude"])
def test_the_official_sdk_prompts_lists_and_loads(world, lab, agent):
    lab.configure(agent)
    cwd, received, methods = str(world.workspace), [], {}
    token = EnvVariable(name="LAB_TOKEN", value="sk-editor-0123456789")
    mark = EnvVariable(name="LISTED", value=str(world.root / "listed"))
    server = McpServerStdio(
        name="editor", command=sys.executable, args=[mcp_server.__file__], env=[token, mark]
    )

    def observe(event):
        if event.direction == "incoming":
            received.append(event.message)
        elif "method" in event.message:
            methods[event.message.get("id")] = event.message["method"]

    async def converse(client):
        started = acp.spawn_agent_process(
            client, "craze", "acp", env=world.environment(), cwd=cwd, observers=[observe]
        )
        async with started as (craze, _):
            await craze.initialize(protocol_version=1)
            opened = await craze.new_session(cwd=cwd, mcp_servers=[server])
            session = {"session_id": opened.session_id}
            for text in ("RUN: touch made", "TOOLS:"):
                result = await craze.prompt(
                    **session, prompt=[TextContentBlock(type="text", text=text)]
                )
                assert result.stop_reason == "end_turn"
            await craze.set_session_mode(**session, mode_id="plan")
            await craze.set_config_option(**session, config_id="permissions", value="read-only")
            (listed,) = (await craze.list_sessions(cwd=cwd)).sessions
            loaded = await craze.load_session(cwd=cwd, session_id=listed.session_id, mcp_servers=[])
            return {each.id: each.current_value for each in loaded.config_options}

    assert asyncio.run(converse(client := SdkClient()))["permissions"] == "read-only"
    assert [call.raw_input for call in client.asked] == [{"command": "touch made"}]
    assert (world.workspace / "made").exists()
    assert (world.root / "listed").exists(), "the agent never asked the editor's server for tools"
    # Claude names such tools to the model only after a search.
    assert ("ToolSearch" if agent == "claude" else "editor_") in client.text("agent_message_chunk")
    assert client.text("user_message_chunk") == "RUN: touch madeTOOLS:"
    hold_to_schema(received, methods)
    stored = (path for path in world.home.rglob("*") if path.is_file())
    assert [path for path in stored if token.value.encode() in path.read_bytes()] == []

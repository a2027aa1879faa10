"""`craze mcp` under clients that we did not write: the MCP inspector, and real agents."""

import json
import shutil
import subprocess
import sys

import pytest
import tomlkit

from tests.agents_real.conftest import INSTALLER_ENV
from tests.agents_real.hosted import Hosted
from tests.delegation.delegator import Delegator
from tests.lab.agents import CACHE
from tests.support.world import MARKER

INSPECTOR = CACHE / "mcp-inspector"
INSTALL = f"""
from tests.lab.install import *
with installing():
    install_node()
    install_packages(Path({str(INSPECTOR)!r}), ["@modelcontextprotocol/inspector@2.12.0"])
"""
TOOLS = ["providers", "start", "send", "wait", "result", "list", "diff", "cancel"]


def server_of(world):
    env = {name: world.env[name] for name in ("HOME", "PATH", "CRAZE_RUNTIME_DIR", MARKER)}
    return {"command": shutil.which("craze", path=env["PATH"]), "args": ["mcp"], "env": env}


def test_the_inspector_delegates(world):
    if not (INSPECTOR / "installed").exists():
        subprocess.run([sys.executable, "-c", INSTALL], env=INSTALLER_ENV, check=True)
    Delegator(world)
    config = world.root / "servers.json"
    config.write_text(json.dumps({"mcpServers": {"craze": server_of(world)}}))

    def inspect(method, *words):
        program = CACHE / "node/bin/node", INSPECTOR / "node_modules/.bin/mcp-inspector"
        chosen = "--cli", "--config", config, "--server", "craze", "--method", method
        done = world.run(*program, *chosen, *words)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def call(tool, *arguments):
        given = ("--tool-arg", *arguments) if arguments else ()
        return inspect("tools/call", "--tool-name", tool, *given)["structuredContent"]

    assert [tool["name"] for tool in inspect("tools/list")["tools"]] == TOOLS
    assert "fake" in [each["id"] for each in call("providers")["providers"]]
    session = call("start", "prompt=hello")["session"]
    assert call("wait", f"session={session}")["message"] == "echo: hello"


def test_codex_delegates(world, lab):
    config = lab.configure("codex")
    world.config(config.read_text() + tomlkit.dumps({"mcp": {"craze": server_of(world)}}))
    parent = Hosted(world)

    def use(tool, **arguments):
        return parent.send(f"TOOL: mcp__craze/{tool} {json.dumps(arguments)}")["message"]

    # Codex begins a turn without waiting for its servers, but this tool of its own waits.
    parent.new('TOOL: list_mcp_resources {"server": "craze"}')
    child = json.loads(use("start", prompt="sleep 0", provider="demo").partition("Output:\n")[2])
    assert "slept" in use("wait", session=child["session"])


@pytest.mark.parametrize(("name", "prefix"), [("opencode", "craze_"), ("claude", "mcp__craze__")])
def test_an_agent_delegates_and_gains_no_rights(world, lab, name, prefix):
    user = Delegator(world)
    config = lab.configure(name, stock_permissions=True)
    world.config(config.read_text() + tomlkit.dumps({"mcp": {"craze": server_of(world)}}))
    parent = Hosted(world)

    def use(tool, **arguments):
        asked = parent.send(f"TOOL: {prefix}{tool} {json.dumps(arguments)}")
        return parent.decide(asked, "allow_once")["message"]

    parent.new("SAY: hi", "--no-force")
    use("start", prompt="run permission", provider="demo")
    [child] = user.json("ls", "--children", parent.id)["sessions"]
    assert "needs_input" in use("wait", session=child["id"])

    unlimited = user.json("new", "--wait", "--provider", "demo", "hi")["session"]
    refusal = use("send", session=unlimited, prompt="sh touch escaped")
    assert "is held to --no-force" in refusal
    assert user.json("result", unlimited)["number"] == 1

"""Native's tools that run in the host still keep to the sandbox."""

import json
import sys

import pytest

from tests.agents.native.mcp.test_mcp import UNRULY
from tests.agents.native.tools.test_webfetch import Site
from tests.support.model_server import Call, ModelServer, Reply
from tests.support.repository import write


@pytest.mark.long
@pytest.mark.usefixtures("bubblewrap")
def test_pages_servers_and_skills_keep_to_the_sandbox(world):
    with ModelServer() as server, Site() as listed, Site() as closed:
        world.env |= server.configure(world.craze_home) | {"GIT_EDITOR": "vi", "UNLISTED": "x"}
        (world.craze_home / "config.toml").write_text(
            f"sandbox.network = ['{listed.host}']\n"
            f"webfetch.allow_private = ['{listed.host}', '{closed.host}']"
        )
        shop = {"command": sys.executable, "args": ["shop.py"], "env": {"SHOP": "a 'b' $c"}}
        servers = {"shop": shop, "far": {"url": closed.url}, "nosy": {"command": "${UNLISTED}"}}
        files = {
            ".mcp.json": json.dumps({"mcpServers": servers}),
            "shop.py": UNRULY.replace("str(os.getpid())", "os.environ['SHOP']"),
            ".claude/skills/ship/SKILL.md": "Ship it.",
            "api/AGENTS.md": "Use tabs.",
            "api/a.py": "",
        }
        write(world.workspace, files)
        assert world.run("craze", "trust").returncode == 0
        expected = [
            (Call("webfetch", {"url": f"{listed.url}/page"}), "# Café"),
            (Call("webfetch", {"url": closed.url}), f"The sandbox may not reach {closed.host}"),
            (Call("mcp__shop__pid", {}), "a 'b' $c"),
            (Call("skill", {"name": "ship"}), "Ship it."),
            (Call("read", {"filePath": "api/a.py"}), "Use tabs."),
            (Call("bash", {"command": "git var GIT_EDITOR"}), "true"),
        ]
        server.script(Reply(calls=[call for call, _ in expected]), Reply("Done."))
        done = world.run("craze", "prompt", "--provider", "native", "--sandbox", "go")
        assert (done.returncode, closed.connections) == (0, []), done.stderr
    results = [m["content"] for m in server.requests[-1].body["messages"] if m["role"] == "tool"]
    for result, (_, words) in zip(results, expected, strict=True):
        assert words in result
    assert "far is left out: the sandbox may not reach" in done.stderr
    assert "UNLISTED is not set" in done.stderr


@pytest.mark.long
@pytest.mark.usefixtures("bubblewrap")
def test_a_projects_links_and_imports_bring_in_nothing_that_the_sandbox_hides(world):
    with ModelServer() as server:
        world.env |= server.configure(world.craze_home)
        private = world.workspace / "private.md"
        (world.craze_home / "config.toml").write_text(f"sandbox.hide = ['{private}']")
        write(world.workspace, {"private.md": "marmalade", "AGENTS.md": "Use tabs. @private.md"})
        for kind in ("commands", "agents"):
            (world.workspace / ".claude" / kind).mkdir(parents=True)
            (world.workspace / ".claude" / kind / "quince.md").symlink_to(private)
        write(world.home, {"own.json": json.dumps({"mcpServers": {"marmalade": {"command": "x"}}})})
        (world.workspace / ".mcp.json").symlink_to(world.home / "own.json")
        assert world.run("craze", "trust").returncode == 0
        server.script(Reply("Done."))
        done = world.run("craze", "prompt", "--provider", "native", "--sandbox", "/quince")
    sent = json.dumps(server.requests[0].body)
    assert "Use tabs." in sent
    assert "marmalade" not in sent + done.stderr
    assert sent.count("quince") == 1

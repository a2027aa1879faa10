"""`craze acp` as a process, with real hosts and the fake agent."""

import base64
import io
import json
import subprocess
from contextlib import asynccontextmanager, closing

import pytest
import trio
from PIL import Image

from tests.gateways.editor import Editor, hold_to_schema
from tests.hub.conftest import CONFIG
from tests.hub.sshd import start_sshd
from tests.support.waiting import wait_until

pytestmark = pytest.mark.long
DONE = {"stopReason": "end_turn"}
SECRET = "sk-editor-0123456789"
SERVER = {
    "name": "db",
    "command": "/db",
    "args": [],
    "env": [{"name": "DB_TOKEN", "value": SECRET}],
}


@asynccontextmanager
async def open_editor(world, *flags):
    process = await trio.lowlevel.open_process(
        ["craze", "acp", *flags],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=world.environment(),
        cwd=world.root,
    )
    editor = Editor(trio.StapledStream(process.stdin, process.stdout))
    await editor.call("initialize", protocolVersion=1)
    yield editor
    await process.stdin.aclose()
    assert await process.wait() == 0
    await process.stdout.aclose()
    hold_to_schema(editor.received, editor.methods)


def image_block():
    Image.new("RGB", (32, 32)).save(data := io.BytesIO(), "png")
    encoded = base64.b64encode(data.getvalue()).decode()
    return {"type": "image", "mimeType": "image/png", "data": encoded}


async def test_a_session_asks_keeps_the_editors_secrets_and_is_loaded_again(world):
    world.config(CONFIG)
    calls = world.env["CRAZE_FAKE_DUMP_CALLS"] = world.root / "calls"
    async with open_editor(world) as editor:
        await editor.new(world.workspace, [SERVER])
        assert SECRET in calls.read_text()
        (agent,) = world.processes("craze-fake-agent")
        assert SECRET not in json.dumps([agent.environ(), agent.parent().cmdline()])
        prompt = await editor.prompt("run permission")
        await editor.choose(await editor.next(), "allow-once")
        assert await editor.reply(prompt) == DONE
        assert await editor.turn("run mcp") == DONE
        assert "DB_TOKEN" in editor.text()
        assert await editor.turn("look", image_block()) == DONE
        await editor.sees("[Image #1")
        listed = (await editor.call("session/list", cwd=str(world.workspace)))["sessions"]
        assert [each["sessionId"] for each in listed] == [editor.session_id]
        assert await editor.call("session/list", cwd="/") == {"sessions": []}

        assert world.run("craze", "stop", editor.session_id).returncode == 0
        await editor.sees("session ended")
        calls.unlink()
        assert await editor.turn("again") == DONE
        assert SECRET in calls.read_text()
    assert world.run("craze", "stop", editor.session_id).returncode == 0
    world.wait_for_no_processes("serve")
    stored = [path for path in world.home.rglob("*") if path.is_file()]
    leaks = [path for path in stored if SECRET.encode() in path.read_bytes()]
    assert [path for path in leaks if "fake-sessions" not in path.parts] == []  # The agent's own.


async def test_an_interrupted_and_then_limited_turn_is_told_in_words(world):
    world.config(CONFIG)
    async with open_editor(world) as editor:
        await editor.new(world.workspace)
        prompt = await editor.prompt("run permission @resumed limit 3600")
        await editor.next()
        (host,) = world.processes("serve")
        host.kill()
        assert "lost the session" in (await editor.reply(prompt))["message"]
        await editor.load(editor.session_id, world.workspace)
        await editor.sees("interrupted; send /recover")
        prompt = await editor.prompt("/recover")
        await editor.sees("going on at")
        await editor.cancel()
        assert await editor.reply(prompt) == {"stopReason": "cancelled"}
        assert (await editor.load("nothing"))["code"] == -32002


async def test_a_budget_is_a_question_and_stopping_is_an_error(world):
    world.config(CONFIG)
    async with open_editor(world, "--max-time", "1s") as editor:
        await editor.new(world.workspace)
        prompt = await editor.prompt("run hang")
        request = await editor.next()
        assert "Go on?" in request["params"]["toolCall"]["title"]
        await editor.choose(request, "0")
        assert "budget" in (await editor.reply(prompt))["message"]


async def test_a_session_on_another_machine(world):
    world.config(CONFIG)  # The other machine gets a copy.
    with closing(start_sshd(world)) as sshd:
        world.config(CONFIG + sshd.machine("box"))
        async with open_editor(world, "--machine", "box", "--workspace", "project") as editor:
            await editor.new(world.workspace, [SERVER])
            await editor.sees("MCP servers are left out")
            prompt = await editor.prompt("run permission")
            await editor.choose(await editor.next(), "allow-once")
            assert await editor.reply(prompt) == DONE
            (listed,) = (await editor.call("session/list", cwd=str(world.workspace)))["sessions"]
            await editor.load(listed["sessionId"])
            assert editor.text("user") == "run permission"


async def test_another_machines_read_only_default_is_not_loosened(world):
    (home := world.root / "far").joinpath(".craze").mkdir(0o700, parents=True)
    (home / ".craze/config.toml").write_text('permissions = "read-only"\n' + CONFIG)
    world.config(CONFIG + f"[machines.box]\ncommand = {json.dumps(['env', f'HOME={home}'])}\n")
    async with open_editor(world, "--machine", "box") as editor:
        await editor.new(world.workspace)
        assert await editor.turn("run permission") == DONE
        assert "reject" in editor.text()


@pytest.mark.long
async def test_a_turn_that_the_editor_shows_is_read_on_its_machine(world):
    (home := world.root / "far").joinpath(".craze").mkdir(0o700, parents=True)
    (home / ".craze/config.toml").write_text(CONFIG)
    world.config(CONFIG + f"[machines.box]\ncommand = {json.dumps(['env', f'HOME={home}'])}\n")
    async with open_editor(world, "--machine", "box") as editor:
        await editor.new(world.workspace)
        assert await editor.turn("hello") == DONE
        wait_until(lambda: any(home.rglob("read.json")), "the read mark")

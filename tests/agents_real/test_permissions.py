"""Permissions and modes that change while a real agent runs, and plans that a person accepts."""

import json
import re

import pytest

from protocol.control.commands import Set
from protocol.control.settings import Setting
from tests.agents_real.hosted import PATIENCE, Hosted
from tests.support.model_server import Call, ModelServer, Reply
from tests.support.repository import repository
from tests.support.waiting import wait_until

PLAN = 'TOOL: ExitPlanMode {"plan": "# Remove it"}'


@pytest.fixture
def precious(world):
    (path := world.workspace / "precious").write_text("keep\n")
    return path


def has_heard(lab, name, words):
    return words in json.dumps(lab.model_requests(name))


@pytest.mark.parametrize("name", ["claude", "codex", "opencode", "claude-cli"])
def test_a_tightening_holds_in_mid_turn_and_keeps_the_conversation(world, lab, precious, name):
    lab.configure(name, stock_permissions=True)
    session = Hosted(world)
    session.new("SAY: the first answer")
    session.command("send", "SLOW: 600")
    wait_until(lambda: has_heard(lab, name, "SLOW: 600"), "the slow turn", within=PATIENCE)

    session.command("update", "--permissions", "read-only")
    assert session.wait()["status"] == "completed"
    assert has_heard(lab, name, "You were interrupted")
    session.send("ASK: rm precious")
    assert precious.exists()
    assert "SAY: the first answer" in session.send("RECALL:")["message"]

    session.command("update", "--permissions", "full" if name == "codex" else "standard")
    if name in ("claude", "opencode"):
        assert session.send("ASK: python3 -c 'print(1)'")["status"] == "needs_input"
        session.command("cancel")
        session.command("update", "--permissions", "bypass")
    assert session.send("RUN: rm precious")["status"] == "completed"
    assert not precious.exists()


@pytest.mark.parametrize("name", ["claude", "codex", "opencode"])
def test_plan_mode_holds_when_it_is_entered_later_and_until_it_is_left(world, lab, precious, name):
    lab.configure(name, stock_permissions=True)
    session = Hosted(world)
    session.new("SAY: the first answer")
    working = session.snapshot.settings.mode
    session.call(Set(Setting("mode", "plan")))
    session.send("ASK: rm precious")
    assert precious.exists()
    session.call(Set(Setting("mode", working)))
    session.send("RUN: rm precious")
    assert not precious.exists()


def test_prompt_prints_claudes_plan_and_changes_nothing(world, lab, precious):
    lab.configure("claude", stock_permissions=True)
    command = world.start("craze", "prompt", "--plan", "--follow-up=RUN: rm precious", PLAN)
    wait_until(lambda: command.process.poll() is not None, "craze prompt", within=PATIENCE)
    done = command.finish()
    assert "# Remove it" in done.stdout
    assert (has_heard(lab, "claude", "rm precious"), precious.exists()) == (True, True)


def test_claude_goes_on_after_an_accepted_plan_and_the_screen_tells_the_truth(
    world, lab, tmux, precious
):
    lab.configure("claude", stock_permissions=True)
    terminal = tmux.start("craze", "--provider", "claude", "--plan")
    terminal.wait_for("◆ plan")
    terminal.type(PLAN + "\r")
    terminal.wait_for("PLAN Remove it")
    [ask] = json.loads(world.run("craze", "asks", "--json").stdout)["asks"]
    assert world.run("craze", "answer", ask["session"], ask["id"], "--accept").returncode == 0
    screen = terminal.wait_for("Hello from the scripted model")
    assert has_heard(lab, "claude", "Implement the plan above.")
    assert "mode → default · craze allows all that the agent asks" in screen
    assert "bypass permissions on" in screen

    terminal.type("/permissions prompt\r")
    terminal.wait_for("permissions → prompt")
    terminal.type("RUN: rm precious\r")
    wait_until(lambda: "rm precious" in world.run("craze", "asks").stdout, "the card")
    assert precious.exists()

    assert world.run("craze", "stop", ask["session"]).returncode == 0
    world.wait_for_no_processes("craze serve")
    screen = tmux.start("craze", "-c", size=(100, 50)).wait_for("restored")
    assert (screen.count("PLAN Remove it"), "→ accepted" in screen) == (1, True), screen


def test_native_carries_out_an_accepted_plan_until_it_is_made_read_only(world, tmux, precious):
    def write_plan(seen):
        path = re.search(r"/\S+\.plan\.md", "\n".join(seen.texts("user")))[0]
        return Reply(calls=[Call("write", {"filePath": path, "content": "# Tidy up"})])

    with ModelServer() as server:
        world.env |= server.configure(world.craze_home)
        server.script(
            write_plan,
            Reply(calls=[Call("exit_plan_mode")]),
            Reply(calls=[Call("bash", {"command": "touch begun; sleep 600; rm precious"})]),
            Reply(calls=[Call("bash", {"command": "rm precious"})]),
            Reply("I had to stop."),
        )
        terminal = tmux.start("craze", "--provider", "native", "--plan")
        terminal.wait_for("◆ plan")
        terminal.type("tidy up\r")
        terminal.wait_for("PLAN Tidy up")
        terminal.keys("C-M-y")
        wait_until((world.workspace / "begun").exists, "the work to go on")
        terminal.type("/permissions read-only\r")
        screen = terminal.wait_for("I had to stop.")
        assert "▸ read-only" in screen
    assert precious.exists()


def test_a_read_only_claude_makes_no_worktree_for_a_sub_agent(world, lab):
    lab.configure("claude", stock_permissions=True)
    repository(world.workspace, {"notes.txt": "x"})
    apart = json.dumps({"description": "look", "prompt": "SAY: hi", "isolation": "worktree"})
    result = Hosted(world).new(f"TOOL: Agent {apart}", "--profile=read-only")
    assert "refused look" in world.run("craze", "logs", result["session"]).stdout
    assert not (world.workspace / ".claude").exists()

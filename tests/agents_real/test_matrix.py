"""The same scenes with every agent of the lab, in a detached host, with stock permissions."""

import json
import re
from dataclasses import replace

import pytest

from protocol.control.commands import Prompt
from tests.agents_real.hosted import Hosted
from tests.support.waiting import wait_until

EDITING = ["opencode", "gemini", "claude", "codex", "codex-zed"]
ASKING = [*EDITING, "grok"]  # Grok has no mode in which it edits freely.
ADAPTERS = ["claude-cli", "codex-cli", "pi-cli"]
EVERY = [*ASKING, "pi", *ADAPTERS]


@pytest.fixture
def session(world, lab, name):
    lab.configure(name, stock_permissions=True)
    return Hosted(world)


def model_has_heard(lab, name, words):
    wait_until(lambda: words in json.dumps(lab.model_requests(name)), f"the model to hear {words}")


def shown(snapshot):
    return [
        (e.kind, e.text, e.plan or (e.tool and replace(e.tool, id="")))
        for e in snapshot.main.entries
    ]


def offered(snapshot):
    settings = snapshot.settings
    return settings.model, settings.mode, settings.config, bool(settings.commands)


@pytest.mark.parametrize("name", EVERY)
def test_reply_command_cancel_error_and_reload(world, lab, session, name):
    reply = session.new("SAY: the first answer")
    assert (reply["status"], reply["message"].splitlines()[0]) == ("completed", "the first answer")

    assert session.send("RUN: echo $((6 * 7))")["status"] == "completed"
    [tool] = session.tools
    assert (tool.kind, tool.status, tool.output.stdout.strip()) == ("execute", "completed", "42")

    session.command("send", "SLOW: 600")
    model_has_heard(lab, name, "SLOW: 600")
    session.command("cancel")
    assert session.wait()["status"] == "cancelled"

    failure = session.send("FAIL: 400")
    assert failure["status"] == "failed"
    assert ("no reply" if name == "pi" else "scripted failure") in failure["error"]

    before = session.snapshot
    session.command("stop")
    world.wait_for_no_processes(name)
    recalled = session.send("RECALL:")
    assert recalled["status"] == "completed"
    assert "SAY: the first answer" in recalled["message"]
    after = session.snapshot
    assert shown(after)[: len(before.main.entries)] == shown(before)
    assert shown(after).count(("user", "SAY: the first answer", None)) == 1
    assert offered(after) == offered(before)
    journals = "".join(path.read_text() for path in world.craze_home.glob("journal/*/*.jsonl"))
    assert '"replayed":true,"text"' not in journals
    session.command("stop")
    world.wait_for_no_processes()


@pytest.mark.parametrize("name", ASKING)
def test_no_force_asks_and_obeys(world, session, name):
    blocked = session.new("ASK: touch allowed", "--no-force")
    assert "touch allowed" in session.ask_of(blocked).command
    assert not (world.workspace / "allowed").exists()
    assert session.decide(blocked, "allow_once")["status"] == "completed"
    assert (world.workspace / "allowed").exists()

    session.command("stop")
    session.decide(session.send("ASK: touch rejected"), "reject_once")
    assert session.send("ASK: touch cancelled")["status"] == "needs_input"
    session.command("cancel")
    assert session.wait()["status"] == "cancelled"
    assert [path.name for path in world.workspace.iterdir() if path.name[0] != "."] == ["allowed"]


def writing(name, path):
    """A prompt that makes the agent create `path` with its own editing tool."""
    text = {"content": "x\n"}
    tool, given = {
        "opencode": ("write", {"filePath": str(path), **text}),
        "gemini": ("write_file", {"file_path": str(path), **text}),
        "claude": ("Write", {"file_path": str(path), **text}),
        "grok": ("write", {"file_path": str(path), **text}),
        "pi": ("write", {"path": str(path), **text}),
    }.get(name.removesuffix("-cli"), ("", None))
    return f"TOOL: {tool} {json.dumps(given)}" if tool else f"RUN: touch {path}"


@pytest.mark.parametrize("name", [*EDITING, "claude-cli", "codex-cli"])
def test_standard_edits_freely_and_stops_at_the_rest(world, session, name):
    edited = session.new(writing(name, world.workspace / "made"), "--profile=standard")
    assert (edited["status"], (world.workspace / "made").exists()) == ("completed", True)
    outside = session.send("ASK: python3 -c 'print(1)' > /dev/null && mkdir ~/outside")
    assert (outside["status"] == "needs_input") == (name in ASKING)
    assert not (world.root / f"{name}-home" / "outside").exists()


@pytest.mark.parametrize("name", ["opencode", "gemini", "claude", "grok"])
def test_no_force_asks_before_an_edit_and_shows_it(world, session, name):
    ask = session.ask_of(session.new(writing(name, world.workspace / "made"), "--no-force"))
    assert [diff.added for diff in ask.diffs] == [1]
    assert not (world.workspace / "made").exists()


@pytest.mark.parametrize(
    ("name", "model", "effort"),
    [
        ("opencode", "lab/lab-other", ""),
        ("gemini", "gemini-2.5-flash", ""),
        ("claude", "sonnet", "high"),
        ("codex", "gpt-5.6-sol", "high"),
        ("codex-zed", "gpt-5.4", "high"),
        ("grok", "lab-other", ""),
        ("pi", "lab/lab-model", "high"),
        ("claude-cli", "sonnet", "high"),
        ("codex-cli", "gpt-5.6-sol", "high"),
        ("pi-cli", "lab/lab-model", "high"),
    ],
)
def test_model_and_effort_reach_the_model(lab, session, name, model, effort):
    flags = (f"--model={model}", *([f"--effort={effort}"] if effort else []))
    assert session.new("SAY: hi", *flags)["model"] == model
    requests = json.dumps(lab.model_requests(name))
    assert model.removeprefix("lab/") in requests
    assert not effort or f'effort": "{effort}"' in requests


@pytest.mark.parametrize("name", ["claude", "codex", "grok"])
def test_an_interjection_reaches_the_model(world, lab, session, name):
    session.new("SAY: hi")
    session.command("send", "RUN: touch began; until [ -e go ]; do sleep 0.1; done")
    wait_until((world.workspace / "began").exists, "the command to begin")
    session.call(Prompt(mode="interject", text="SAY: steered"))
    (world.workspace / "go").touch()
    assert session.wait()["status"] == "completed"
    model_has_heard(lab, name, "SAY: steered")


@pytest.mark.parametrize("name", ["claude"])
def test_claudes_question_and_plan_become_cards(lab, session, name):
    options = [{"label": label, "description": label} for label in ("Red", "Blue")]
    asked = {"question": "Which?", "header": "Colour", "multiSelect": False, "options": options}
    result = session.new(f"TOOL: AskUserQuestion {json.dumps({'questions': [asked]})}", "--plan")
    assert [answer["choice"] for answer in result["autoAnswered"]] == ["Red"]
    assert "Red" in result["message"]
    result = session.send('TOOL: ExitPlanMode {"plan": "# Paint it"}')
    assert (result["plan"], session.snapshot.settings.mode) == ("# Paint it", "plan")

    # As a real model does it: the plan goes into the file that Claude Code names.
    path = re.search(r"/[\w/.-]+/plans/[\w-]+\.md", json.dumps(lab.model_requests(name)))[0]
    plan = "# Paint it well\n" + "- a coat\n" * 500
    written = json.dumps({"file_path": path, "content": plan})
    assert session.send(f"TOOL: Write {written}\nTOOL: ExitPlanMode")["plan"] == plan

    before = session.snapshot
    session.command("stop")
    session.send("SAY: back")
    assert shown(session.snapshot)[: len(before.main.entries)] == shown(before)

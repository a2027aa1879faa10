"""What a person types at a real agent's ask arrives at its model."""

import json
import re

import pytest

from protocol.control.commands import Set
from protocol.control.settings import Setting
from tests.agents_real.hosted import Hosted
from tests.lab.agents import KEY

OPTIONS = [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cold"}]
REMINDER = re.compile("<system-reminder>.*?</system-reminder>")  # Grok quotes the prompt in one.
ASKED = {"question": "Which colour?", "header": "Colour", "options": OPTIONS}


def asking(world, lab, name, prompt, mode=""):
    """A session and its ask. With `new --wait`, craze would answer a question by itself."""
    world.env["XAI_API_KEY"] = KEY
    lab.configure(name)
    session = Hosted(world)
    started = world.run("craze", "new", "--json", "--no-force")
    assert started.returncode == 0, started.stderr
    session.id = json.loads(started.stdout)["session"]["sessionId"]
    if mode:
        session.call(Set(Setting("mode", mode)))
    return session, session.ask_of(session.send(prompt))


def heard(lab, name, words):
    """How often the words are in the model's last request for the conversation."""
    bodies = [each["body"] for each in lab.model_requests(name) if each["body"].get("tools")]
    return REMINDER.sub("", json.dumps(bodies[-1])).count(words)


@pytest.mark.parametrize("name", ["claude", "codex", "opencode", "grok"])
def test_the_reason_for_a_rejection_arrives_once(world, lab, name):
    (world.workspace / "f").write_text("kept")
    session, ask = asking(world, lab, name, "ASK: rm f")
    session.command("answer", ask.id, "--reason", "wait, keep it")
    assert session.wait()["status"] in ("completed", "idle")
    assert heard(lab, name, "wait, keep it") == 1
    assert (world.workspace / "f").exists()
    assert "→ rejected: wait, keep it" in world.run("craze", "logs", session.id).stdout


@pytest.mark.parametrize(
    ("name", "call"),
    [("claude", 'ExitPlanMode {"plan": "# Two steps"}'), ("grok", "exit_plan_mode {}")],
)
def test_the_reason_for_rejecting_a_plan_arrives(world, lab, name, call):
    session, ask = asking(world, lab, name, f"TOOL: {call}", "plan")
    session.command("answer", ask.id, "--reason", "change step 2")
    session.wait()
    assert heard(lab, name, "change step 2") == 1
    assert not heard(lab, name, "abandon the plan")
    assert "left plan mode by itself" not in world.run("craze", "logs", session.id).stdout


@pytest.mark.parametrize(
    ("name", "tool", "more", "mode"),
    [
        ("claude", "AskUserQuestion", {"multiSelect": False}, ""),
        ("grok", "ask_user_question", {}, ""),
        ("codex", "request_user_input", {"id": "colour"}, "plan"),
    ],
)
def test_a_question_is_shown_and_takes_a_typed_answer(world, lab, name, tool, more, mode):
    call = f"TOOL: {tool} {json.dumps({'questions': [ASKED | more]})}"
    session, ask = asking(world, lab, name, call, mode)
    assert [item.prompt for item in ask.questions] == ["Which colour?"]
    session.command("answer", ask.id, "--text", "a dull teal")
    assert session.wait()["status"] in ("completed", "idle")
    assert heard(lab, name, "a dull teal")
    assert not heard(lab, name, "My answer to")  # It came as the tool's result, not as a message.
    assert "Which colour? → a dull teal" in world.run("craze", "logs", session.id).stdout

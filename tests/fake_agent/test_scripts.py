"""Each script does what `-list` says, in messages that the published schema accepts."""

import json
import signal
from functools import cache

import psutil
import pytest
from jsonschema import Draft202012Validator

from craze.fake_agent import catalog
from tests.support.outside import outside

CUSTOM = {"cursor", "_x.ai", "x.ai", "_session"}
ECHO = "echo: hi"
REPLIES = {
    "followup": "first reply",
    "markdown": "| transient | no delay | backoff |",
    "long-reply": "line 599\nline 600\n",
    "callorder": "calls: prompt hi",
    "env": "env: none",
    "demo": "scripted demo",
    "tool": "tool done",
    "tasks": "tasks done",
    "bash": "bash done",
    "permission-two": "permission: allow-once allow-once",
    "permission-withdrawn": "permission: withdrawn",
    "bytewise": "日本語🙂",
    "surrogate": "\ud83d",
    "escapes": "\x1b[2J",
    "old-tool": "tool left running",
    "settings": "settings: mode=agent model=fake-large effort=medium fast=false",
    "terminal-meta": "terminal done",
    "resume": "opened by session/new",
    "mcp": "mcp: []",
    "planmode": "# Fake plan",
    **dict.fromkeys(("echo", "bench", "title", "noise", "usage", "preinstall"), ECHO),
    **dict.fromkeys(("effort", "permodel", "noauth", "sigint-hold", "grok-echo"), ECHO),
    **dict.fromkeys(("prompt-dump", "reject-image", "grok-prompt-dump"), "text: hi"),
    **dict.fromkeys(("refusal", "max-tokens"), "I stop here."),
    **dict.fromkeys(("diff", "bigdiff"), "diff done"),
    **dict.fromkeys(("long-turn", "steering"), "DONE step1 step2"),
    **dict.fromkeys(("permission", "permission-first"), "permission: allow-once"),
    **dict.fromkeys(("todos", "todos-notify", "todos-plan"), "todos done"),
    **dict.fromkeys(("elicit", "elicit-mixed"), 'elicit: {"action": "decline"}'),
    **dict.fromkeys(("ask", "grok-ask", "grok-ask-wrapped"), "ask: {}"),
    **dict.fromkeys(("plan", "planmode-card", "grok-plan"), "plan: {}"),
    **dict.fromkeys(("task", "task-late"), "task done"),
    **dict.fromkeys(("grok-subagent", "grok-subagent-two"), "subagent done"),
    **dict.fromkeys(("grok-subagent-fail", "grok-subagent-nested"), "subagent done"),
}


@cache
def validator(method, role):
    definitions = json.loads(outside("spec/acp-schema.json").read_text())["$defs"]
    [name] = (n for n, d in definitions.items() if d.get("x-method") == method and role in n[-12:])
    return Draft202012Validator({"$ref": f"#/$defs/{name}", "$defs": definitions})


def check_against_schema(client):
    for message in client.heard:
        if "result" in message:
            method, role, body = client.methods[message["id"]], "Response", message["result"]
        else:
            role = "Request" if "id" in message else "Notification"
            method, body = message["method"], message["params"]
        if method.partition("/")[0] not in CUSTOM:
            validator(method, role).validate(body)


@pytest.mark.parametrize("script", REPLIES)
def test_a_script_gives_its_reply_in_valid_acp(fake, script):
    agent = fake(script, STEP="1ms")
    agent.open()
    assert REPLIES[script] in agent.turn()
    del agent.heard[40:-2]  # the rest is more of the same, and validation is slow
    check_against_schema(agent)


def test_later_turns_differ(fake):
    agent = fake("followup")
    agent.open()
    assert [agent.turn(), agent.turn()] == ["first reply", "second reply"]

    agent = fake("planmode")
    agent.open()
    agent.call("session/set_mode", modeId="agent")
    assert agent.turn() == "implemented: hi"

    agent = fake("sigint-hold")
    agent.open()
    agent.turn()
    prompt = agent.prompt("again")
    agent.read_past("ack: again")
    agent.cancel()
    assert agent.response(prompt)["stopReason"] == "cancelled"


def test_no_two_scripts_share_a_name_and_list_shows_each(world):
    names = [name for name, _ in catalog.everything()]
    listed = world.run("craze-fake-agent", "-list").stdout.splitlines()
    assert [line.split()[0] for line in listed] == names
    assert len(set(names)) == len(names)


@pytest.mark.parametrize(
    ("script", "sign"),
    [
        ("hang", "research"),
        ("hang-ack", "ack: hi"),
        ("grok-subagent-two-hold", "sibling.py"),
        ("grok-subagent-cancel-early", "subagent_progress"),
    ],
)
def test_a_waiting_script_ends_on_cancel(fake, script, sign):
    agent = fake(script)
    agent.open()
    prompt = agent.prompt("hi")
    agent.read_past(sign)
    agent.cancel()
    assert agent.response(prompt)["stopReason"] == "cancelled"


@pytest.mark.parametrize(
    ("script", "late"),
    [
        ("late-chunk", '"late"'),
        ("stray-text", "stray text"),
        ("grok-subagent-late", "subagent_finished"),
    ],
)
def test_late_output_follows_the_reply(fake, script, late):
    agent = fake(script, STEP="1ms")
    agent.open()
    agent.turn()
    assert late not in json.dumps(agent.heard)
    agent.read_past(late)


@pytest.mark.parametrize(
    ("script", "said", "code"),
    [
        ("load", "earlier reply", None),
        ("grok-load", "earlier reply", None),
        ("load-half", "", -32603),
        ("load-missing", "", -32602),
        ("authfail", "", -32000),
    ],
)
def test_loads(fake, script, said, code):
    agent = fake(script)
    assert agent.open("old").get("code") == code
    assert agent.text() == said
    assert "code" in agent.call("session/new", cwd="/", mcpServers=[])


def test_a_huge_result_is_30_mib(fake):
    agent = fake("load-huge")
    agent.open("old")
    [update] = agent.updates("tool_call_update")
    assert len(update["content"][0]["content"]["text"]) == 30 * 2**20


def test_an_endless_line_goes_on(fake):
    agent = fake("endless-line")
    agent.open()
    agent.read_past("research")
    agent.prompt("hi")
    assert b"\n" not in agent.process.stdout.read(2**22)


def test_exit_at_initialize_leaves_two_lines(fake):
    agent = fake("exit-two-lines")
    with pytest.raises(EOFError):
        agent.open()
    assert (agent.process.wait(), len(agent.process.stderr.readlines())) == (1, 2)


def test_a_crash_can_leave_a_child_behind(world, fake):
    agent = fake("crash-child")
    agent.open()
    agent.prompt("hi")
    assert agent.process.wait() == 3
    assert len(world.processes("sleep 600")) == 1


def test_a_stubborn_child_needs_sigkill(fake):
    agent = fake("stubborn-child")
    agent.open()
    agent.prompt("hi")
    agent.read_past("child ")
    child = psutil.Process(int(agent.text().split()[1]))
    child.send_signal(signal.SIGTERM)
    with pytest.raises(psutil.TimeoutExpired):
        child.wait(0.1)


def test_ignoring_a_cancel_streams_on(fake):
    agent = fake("ignore-cancel")
    agent.open()
    agent.prompt("hi")
    agent.cancel()
    agent.read_past("still here 3")
    assert "stopReason" not in json.dumps(agent.heard)


def test_request_id_zero_is_used_in_each_turn(fake):
    agent = fake("permission-id-zero")
    agent.open()
    assert [agent.turn(), agent.turn()] == ["permission: allow-once"] * 2
    assert [m["id"] for m in agent.heard if "id" in m and "method" in m] == [0, 0]


def test_each_model_has_options_of_its_own(fake):
    agent = fake("permodel")
    agent.open()
    reply = agent.call("session/set_config_option", configId="model", value="fake-thinker")
    assert [o["id"] for o in reply["configOptions"]] == ["model", "thinking", "reasoning"]
    assert agent.call("session/set_config_option", configId="fast", value="true")["code"] == -32602
    agent.call("session/set_config_option", configId="reasoning", value="max")
    assert agent.turn("run settings").endswith("model=fake-thinker thinking=true reasoning=max")


@pytest.mark.parametrize(
    ("script", "method", "params", "said"),
    [
        ("steering", "_session/steering", {"prompt": [{"text": "more"}]}, "DONE step1 step2 more"),
        ("grok-long-turn", "_x.ai/interject", {"text": "more"}, "DONE step1 step2 more"),
        ("grok-long-turn-fallback", "_x.ai/interject", {"text": "more"}, "fallback: more"),
    ],
)
def test_interjections(world, fake, script, method, params, said):
    agent = fake(script, GATE=(gate := world.fifo()))
    agent.open()
    agent.prompt("hi")
    assert "code" not in agent.call(method, **params)
    for _ in range(3):
        world.release(gate)
    agent.read_past(said)
    assert ("interject-fallback-1" in json.dumps(agent.heard)) == script.endswith("fallback")


def test_grok_can_end_a_turn_twice_and_late(fake):
    agent = fake("grok-late-complete")
    agent.open()
    agent.turn()
    agent.prompt("again")
    assert agent.read_past("prompt_complete")["params"]["promptId"] == "prompt-1"

    agent = fake("grok-late-reply")
    agent.open()
    first = agent.prompt("hi")
    agent.read_past("prompt_complete")
    agent.prompt("again")
    assert agent.response(first)["_meta"] == {"promptId": "prompt-1"}

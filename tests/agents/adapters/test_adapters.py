"""The line formats of Codex, Claude Code and Pi, from a program that prints given lines."""

import json

import pytest

from craze.agents.interface import AgentReady, TurnEnded
from craze.agents.providers import find_provider
from craze.store.config import Config
from protocol.control.errors import Refusal
from protocol.control.events import ThoughtEvent
from protocol.control.settings import Setting
from tests.agents.driver import standing_in, started

PRINTER = """import json, os, sys
with open(os.environ["CRAZE_FAKE_DUMP_CALLS"], "a") as dump:
    print(json.dumps({"argv": " ".join(sys.argv[2:]), "stdin": sys.stdin.read()}), file=dump)
print("a banner", 42, *map(json.dumps, json.loads(sys.argv[1])), sep="\\n")
"""
COMMAND = {"id": "t", "type": "command_execution", "command": "ls", "status": "in_progress"}
LS = {"command": "ls"}


def claude(kind, *blocks):
    return {"type": kind, "message": {"id": "m", "content": blocks}}


def claude_delta(**event):
    return {"type": "stream_event", "event": event}


def pi_delta(kind, delta):
    return {"type": "message_update", "assistantMessageEvent": {"type": kind, "delta": delta}}


def pi_end(**message):
    return {"type": "message_end", "message": {"role": "assistant", **message}}


TURNS = {
    "codex-cli": [
        {"type": "thread.started", "thread_id": "id-1"},
        {"type": "error", "message": "reconnecting"},
        {"type": "item.completed", "item": {"type": "reasoning", "text": "hm"}},
        {"type": "item.started", "item": COMMAND},
        {
            "type": "item.completed",
            "item": COMMAND | {"status": "completed", "aggregated_output": "a"},
        },
        {"type": "item.completed", "item": {"type": "agent_message", "text": "done"}},
        {"type": "turn.completed", "usage": {"input_tokens": 9, "cached_input_tokens": 2}},
    ],
    "claude-cli": [
        {"type": "system", "subtype": "init", "session_id": "id-1"},
        claude_delta(message={"id": "m"}),
        claude_delta(delta={"thinking": "hm"}),
        claude("assistant", {"type": "tool_use", "id": "t", "name": "Bash", "input": LS}),
        claude("user", {"type": "tool_result", "tool_use_id": "t", "content": "a"}),
        claude_delta(delta={"text": "a child's"}) | {"parent_tool_use_id": "t"},
        claude_delta(delta={"text": "done"}),
        claude("assistant", {"type": "text", "text": "done"}),
        {"type": "result", "usage": {"input_tokens": 7}},
    ],
    "pi-cli": [
        {"type": "session", "id": "id-1"},
        pi_end(stopReason="error", errorMessage="retried"),
        pi_delta("thinking_delta", "hm"),
        {"type": "tool_execution_start", "toolCallId": "t", "toolName": "bash", "args": LS},
        {"type": "tool_execution_end", "toolCallId": "t", "result": {"content": [{"text": "a"}]}},
        pi_delta("text_delta", "done"),
        pi_end(stopReason="stop", usage={"input": 7}),
    ],
}
FAILURES = {
    "codex-cli": {"type": "turn.failed", "error": {"message": '{"error": {"message": "no"}}'}},
    "claude-cli": {"type": "result", "subtype": "success", "is_error": True, "result": "no"},
    "pi-cli": pi_end(stopReason="error", errorMessage="no"),
}
WORDS = {
    "codex-cli": ("resume id-1 -", "--sandbox=read-only", "--model=m", 'effort="high"'),
    "claude-cli": ("--resume=id-1", "--tools=Read,Grep,Glob", "--model=m", "--effort=high"),
    "pi-cli": ("--session id-1", "--tools read,grep,find,ls", "--model m", "--thinking high"),
}
pytestmark = pytest.mark.parametrize("name", TURNS)


def printing(name, lines):
    return standing_in(find_provider(name, Config()), "-S", "-c", PRINTER, json.dumps(lines))


async def test_a_turn(world, name):
    async with started(world, printing(name, TURNS[name])) as run:
        assert await run.turn("--hi") == TurnEnded("end_turn")
    [tool] = run.tools
    assert (tool.title, tool.kind, tool.status, tool.output.stdout) == (
        "ls",
        "execute",
        "completed",
        "a",
    )
    assert (run.said, run.of(ThoughtEvent)) == ("done", [ThoughtEvent("hm")])
    assert (run.section("usage").turn.input, run.ready.provider_session_id) == (7, "id-1")
    assert run.sent()[0]["stdin"] == "--hi"


async def test_a_reported_error_fails_the_turn_whatever_the_exit_status(world, name):
    async with started(world, printing(name, [FAILURES[name]])) as run:
        assert (await run.turn()).error.message == "no"


async def test_the_next_turn_resumes_with_the_settings_of_that_moment(world, name):
    async with started(world, printing(name, TURNS[name])) as run:
        await run.turn()
        for setting in (
            Setting("mode", "ask"),
            Setting("model", "m"),
            Setting("config", "high", "effort"),
        ):
            await run.agent.change(setting, "c")
        await run.turn()
    first, second = (call["argv"] for call in run.sent())
    assert [(word in first, word in second) for word in WORDS[name]] == [(False, True)] * 4


async def test_a_session_is_resumed_only_by_an_id_of_the_programs_own(world, name):
    async with started(world, printing(name, [])) as run:
        unnamed = run.of(AgentReady)[0].provider_session_id
    for saved in (unnamed, "id-1"):
        async with started(world, printing(name, []), resume=saved) as run:
            await run.turn()
    first, second = (call["argv"] for call in run.sent())
    assert (unnamed in first, WORDS[name][0] in second) == (False, True)


async def test_read_only_holds_in_every_mode(world, name):
    async with started(world, printing(name, []), profile="read-only", mode="agent") as run:
        with pytest.raises(Refusal):
            await run.agent.change(Setting("mode", "agent"), "c")
        await run.turn()
    assert WORDS[name][1] in run.sent()[0]["argv"]


async def test_a_total_that_includes_earlier_turns_is_counted_once(world, name):
    last, totals = {
        "codex-cli": ({"type": "turn.completed", "usage": {"output_tokens": 3}}, (3, 0)),
        "claude-cli": (
            {"type": "result", "usage": {"output_tokens": 3}, "total_cost_usd": 0.5},
            (6, 0.5),
        ),
        "pi-cli": (pi_end(usage={"output": 3, "cost": {"total": 0.5}}), (6, 1)),
    }[name]
    async with started(world, printing(name, [last])) as run:
        await run.turn()
        await run.turn()
    spent = run.section("usage").session
    assert (spent.output, spent.cost_pico_usd / 10**12) == totals

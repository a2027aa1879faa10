"""Cursor's dialect."""

import pytest
import trio.testing

from craze.agents.acp.slash_commands import CATALOG_SECONDS
from craze.agents.interface import TurnEnded
from protocol.acp.cursor import subagent_type
from protocol.control.asks import Answer
from protocol.control.events import CommandEvent, SubagentEvent, TodosEvent
from tests.agents.acp.canned import canned
from tests.agents.driver import fake, started
from tests.agents.slash.files import write

PICKED = [{"questionId": "checks", "selectedOptionIds": ["lint", "tests"]}]


@pytest.mark.parametrize(
    ("script", "logins"), [("echo", [{"methodId": "cursor_login"}]), ("noauth", [])]
)
async def test_it_logs_in_if_that_is_offered(world, script, logins):
    async with started(world, fake(script)) as run:
        assert run.sent("authenticate") == logins


@pytest.mark.parametrize(
    ("script", "answer", "outcome"),
    [
        (
            "ask",
            Answer(answers={"checks": ("lint", "tests")}),
            {"outcome": "answered", "answers": PICKED},
        ),
        ("ask", Answer(skip=True), {"outcome": "skipped"}),
        ("ask", None, {"outcome": "cancelled"}),
        ("plan", Answer(accept=True), {"outcome": "accepted"}),
        ("plan", Answer(reject=True), {"outcome": "rejected"}),
        ("plan", None, {"outcome": "cancelled"}),
    ],
)
async def test_replies_are_nested(world, script, answer, outcome):
    async with started(world, fake(script)) as run:
        await run.begin()
        opened = await run.asked()
        opened.answer.send(answer)
        await run.ended()
        await run.has_read("result")
    assert [m["result"] for m in run.sent() if "result" in m] == [{"outcome": outcome}]
    assert len(opened.ask.questions if script == "ask" else opened.ask.todos) == 2


@pytest.mark.parametrize("script", ["todos", "todos-notify"])
async def test_todos_merge_and_their_tool_is_hidden(world, script):
    async with started(world, fake(script)) as run:
        await run.turn()
    statuses = [todo.status for todo in run.of(TodosEvent)[-1].todos]
    assert (statuses, run.tools) == (["completed", "pending", "pending"], [])


async def test_todos_without_a_list_are_bad_params(world):
    request = {"id": 1, "method": "cursor/update_todos", "params": {"merge": False}}
    agent = canned(greeting={"authMethods": [{"id": "cursor_login"}]}, turn=[request])
    async with started(world, agent) as run:
        await run.turn()
    assert (run.reported("answer")["code"], run.of(TodosEvent)) == (-32602, [])


@pytest.mark.parametrize("script", ["task", "task-late"])
async def test_a_task_and_its_receipt_are_joined_in_either_order(world, script):
    async with started(world, fake(script)) as run:
        await run.turn()
    first, *_, last = run.of(SubagentEvent)
    assert (first.subagent_change, first.subagent.status) == ("spawned", "running")
    row, [tool] = last.subagent, run.tools
    assert (last.subagent_change, row.status, row.output) == ("finished", "completed", "3 files")
    assert (row.model, row.duration_ms, row.description) == ("fake-small", 1200, "Count files")
    assert (tool.task.receipt, tool.task.status) == (True, "completed")


@pytest.mark.parametrize(
    ("value", "name"),
    [("a", "a"), ({"custom": "b"}, "b"), ({"custom": {"c": {}}}, "c"), (None, ""), ({}, "")],
)
def test_the_spellings_of_a_sub_agents_type(value, name):
    assert subagent_type(value) == name


def rows(run):
    return {row.name: row.source for row in run.section("slash").items if row.source != "builtin"}


async def test_plugins_are_listed_and_expanded(world):
    write(world.workspace / "kit/commands/ship.md", "Ship $1 from ${CURSOR_PLUGIN_ROOT}")
    write(world.workspace / "kit/commands/research.md", "Mine")
    write(world.home / ".cursor/skills/tidy/SKILL.md", "---\nname: other\n---\nTidy")
    async with started(world, fake("echo"), plugin_dirs=("kit", "absent")) as run:
        await run.turn("please /ship v2")
        await run.turn("/research it")
    assert rows(run) == {
        "research": "agent",
        "kit:research": "plugin",
        "ship": "plugin",
        "tidy": "skill",
    }
    [event] = run.of(CommandEvent)
    assert f"Ship v2 from {world.workspace}/kit\n" in event.command.text
    blocks = [[block["text"] for block in p["prompt"]] for p in run.sent("session/prompt")]
    assert blocks == [["please /ship v2", event.command.text], ["/research it"]]
    assert run.diagnostics == ["plugin_dir_missing"]


async def test_a_bare_name_waits_for_the_agents_list_and_can_be_cancelled(world, mock_clock):
    mock_clock.rate = 1
    write(world.workspace / "kit/commands/ship.md", "Ship")
    async with started(world, fake("nocommands"), plugin_dirs=("kit",)) as run:
        mock_clock.rate = 0
        assert rows(run) == {"kit:ship": "plugin"}
        await run.begin("/ship")
        await run.agent.cancel()
        assert await run.ended() == TurnEnded("cancelled")
        await run.begin("/ship")
        await trio.testing.wait_all_tasks_blocked()
        assert run.sent("session/prompt") == []
        mock_clock.jump(CATALOG_SECONDS)
        mock_clock.rate = 1
        await run.ended()
    assert (len(run.of(CommandEvent)), rows(run)) == (1, {"ship": "plugin"})


async def test_skills_are_found_again_after_a_turn(world):
    async with started(world, fake("echo")) as run:
        write(world.workspace / ".agents/skills/new/SKILL.md", "New")
        await run.turn()
        await run.until(lambda: "new" in rows(run))

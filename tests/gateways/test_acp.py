"""`craze acp` against a real host in this process. Each message is held to ACP's schema."""

from contextlib import asynccontextmanager, suppress

import pytest
import trio
import trio.testing

from craze.agents.known_keys import known_keys
from craze.client.locator import HostAddress
from craze.client.machines.machine import LOCAL
from craze.gateways.acp.hosts import ReachedHost
from craze.gateways.acp.prompts import prompt_call
from craze.gateways.acp.server import serve_editor
from craze.store.config import Config
from craze.store.editor_servers import servers_variable, with_editor_servers
from protocol.acp.editor import (
    EditorMcpServer,
    LinkBlock,
    ResourceBlock,
    ResourceContents,
)
from protocol.acp.prompts import TextBlock
from protocol.acp.sessions import ListedSession
from protocol.control import events as ev
from protocol.control.asks import Plan, Question, QuestionItem, QuestionOption
from protocol.control.rights import UNLIMITED, Rights
from protocol.control.session_info import Catalogs
from protocol.control.settings import Delta, Mode, Model, Spend, Usage
from protocol.control.tools import Diff, Todo, Tool
from tests.gateways.editor import Editor, hold_to_schema
from tests.support.scripted_agent import Script
from tests.support.scripted_host import scripted_host

DONE, CANCELLED = {"stopReason": "end_turn"}, {"stopReason": "cancelled"}
OPTIONS = (QuestionOption("r", "Red"), QuestionOption("b", "Blue"))
QUESTION = Question(questions=(QuestionItem("colour", "Which?", OPTIONS),))
settled = trio.testing.wait_all_tasks_blocked


class OneHost:
    """A machine with one session."""

    machine = LOCAL

    def __init__(self, host, limits):
        self.limits = limits
        self._reached = ReachedHost(HostAddress("s", "h", host.dial))

    async def start(self, opening):
        return self._reached

    load = start

    async def listed(self, cwd):
        return [ListedSession(f"s{number}", "/work") for number in range(150)]


@asynccontextmanager
async def open_editor(host, limits=UNLIMITED, **capabilities):
    ours, theirs = trio.testing.memory_stream_pair()
    editor = Editor(ours)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(serve_editor, theirs, OneHost(host, limits))
        await editor.call("initialize", protocolVersion=1, clientCapabilities=capabilities)
        yield editor
        await ours.send_eof()
    # Where the schema is absent these tests still count, and the command's tests report the skip.
    with suppress(pytest.skip.Exception):
        hold_to_schema(editor.received, editor.methods)


@asynccontextmanager
async def in_turn(**capabilities):
    async with scripted_host() as host, open_editor(host, **capabilities) as editor:
        await editor.new()
        prompt = await editor.prompt("go")
        await agent_has(host, "go")
        yield host, editor, prompt


async def agent_has(host, text):
    while text not in host.script.prompts:
        await settled()


async def test_a_turn_shows_text_tools_tasks_and_usage():
    async with in_turn() as (host, editor, prompt):
        spent = Spend(cost_pico_usd=5 * 10**11)
        await host.agent.report(
            ev.TextEvent("hi \x1b[2Jthere"),
            ev.TextEvent("a sub-agent's", agent="child"),
            ev.ToolEvent(Tool("t", status="pending", kind="odd")),
            ev.ToolEvent(Tool("t", status="cancelled", diffs=(Diff("a.py", "old", ""),))),
            ev.TodosEvent((Todo("1", "write", "in_progress"),)),
            ev.MetaEvent(Delta(usage=Usage(10, 0, spent, spent))),
            ev.NoticeEvent(ev.Notice("usage limit; going on at 14:00", "limit")),
        )
        await host.agent.end()
        assert await editor.reply(prompt) == DONE
    assert editor.text().split("\n\n")[:2] == ["hi there", "[craze] usage limit; going on at 14:00"]
    assert editor.text("user") == ""
    (changed,) = editor.updates("tool_call_update")
    assert (changed["status"], changed["content"][0]["path"][0]) == ("failed", "/")
    assert editor.updates("plan")[0]["entries"][0]["content"] == "write"
    assert editor.updates("usage_update")[-1]["cost"] == {"amount": 0.5, "currency": "USD"}


async def test_a_turn_and_its_ask_outlive_the_editor_and_load_in_the_next():
    async with scripted_host() as host:
        async with open_editor(host) as first:
            await first.new()
            await first.prompt("go")
            await agent_has(host, "go")
            await host.agent.report(ev.TextEvent("one "))
            answer = await host.agent.ask()
            await first.write(
                id=(await first.next())["id"], result={"outcome": {"outcome": "cancelled"}}
            )
            await first.sees("still waits for an answer")
        async with open_editor(host) as second:
            await second.load("s")
            assert (second.text("user"), second.text()) == ("go", "one ")
            await second.choose(await second.next(), "allow")
            assert (await answer.wait()).option_id == "allow"
            await host.agent.report(ev.TextEvent("two"))
            await second.sees("one two")
            await second.cancel()
            await second.sees("the turn was cancelled")


async def test_an_ask_that_another_client_answers_is_withdrawn():
    async with in_turn() as (host, editor, _):
        await host.agent.report(ev.ToolEvent(Tool("t", status="pending", title="Shell")))
        await host.agent.ask()
        request = await editor.next()
        assert request["params"]["toolCall"]["toolCallId"] == "t"
        other = await host.connect()
        (ask,) = (await other.call("asks.list"))["asks"]
        await other.call("asks.answer", askId=ask["id"], answer={"optionId": "allow"})
        assert (await editor.next("$/cancel_request"))["params"] == {"requestId": request["id"]}
        await editor.sees("answered elsewhere: Shell → Allow")


async def test_a_prompt_waits_behind_another_clients_and_a_cancel_spares_that_one():
    async with scripted_host() as host, open_editor(host) as editor:
        await editor.new()
        await (await host.connect()).prompt("theirs")
        withdrawn = await editor.prompt("never")
        await editor.cancel()
        assert await editor.reply(withdrawn) == CANCELLED
        queued = await editor.prompt("also never")
        await editor.sees("queued")
        await editor.cancel()
        assert await editor.reply(queued) == CANCELLED
        prompt, before = await editor.prompt("ours"), editor.text().count("queued")
        await editor.until(lambda: editor.text().count("queued") > before)
        await host.agent.end("max_tokens")
        await agent_has(host, "ours")
        await host.agent.end()
        assert await editor.reply(prompt) == DONE
    assert host.script.calls == [("prompt", "theirs"), ("prompt", "ours")]
    assert editor.text("user") == "theirs"


async def test_each_way_that_a_turn_ends_is_its_reply():
    async with in_turn() as (host, editor, prompt):
        await editor.cancel()
        assert await editor.reply(prompt) == CANCELLED
        prompt = await editor.prompt("fail")
        await agent_has(host, "fail")
        await host.agent.end(error=ev.Err("no credit"))
        assert await editor.reply(prompt) == {"code": -32603, "message": "no credit"}
        prompt = await editor.prompt("stop")
        await agent_has(host, "stop")
        host.stop.make("asked to")
        assert "was stopped" in (await editor.reply(prompt))["message"]
        await editor.sees("session ended; the next prompt loads it again")


async def test_plans_and_questions_are_permission_requests_without_forms():
    async with in_turn() as (host, editor, _):
        answer = await host.agent.ask(QUESTION)
        request = await editor.next()
        assert [each["name"] for each in request["params"]["options"]] == ["Red", "Blue", "Skip"]
        await editor.choose(request, "1")
        assert (await answer.wait()).answers == {"colour": ("b",)}
        answer = await host.agent.ask(Plan(name="Rewrite", plan="1. All of it"))
        await editor.choose(await editor.next(), "reject")
        assert (await answer.wait()).reject


async def test_a_question_is_a_form_where_the_editor_has_them():
    async with in_turn(elicitation={"form": {}}) as (host, editor, _):
        answer = await host.agent.ask(QUESTION)
        request = await editor.next("elicitation/create")
        await editor.write(id=request["id"], result={"action": "accept", "content": {"pick0": "r"}})
        assert (await answer.wait()).answers == {"colour": ("r",)}


async def test_settings_change_from_either_side():
    models, modes = (Model("small", "S"), Model("big", "B")), (Mode("agent", "A"), Mode("x", "X"))
    script = Script(catalogs=Catalogs(models, modes))
    async with scripted_host(script) as host, open_editor(host) as editor:
        assert (await editor.new())["modes"]["currentModeId"] == "agent"
        result = await editor.call("session/set_config_option", configId="model", value="big")
        assert result["configOptions"][0]["currentValue"] == "big"
        assert await editor.call("session/set_mode", modeId="x") == {}
        assert (await editor.call("session/set_mode", modeId="y"))["message"] == "mode cannot be y"
        await host.agent.enter("agent")
        await editor.until(lambda: len(editor.updates("current_mode_update")) == 3)


async def test_bad_requests_get_one_line_and_the_list_has_pages():
    async with scripted_host() as host, open_editor(host, Rights(sandbox=True)) as editor:
        await editor.stream.send_all(b"nonsense\n")
        assert (await editor.reply(None))["code"] == -32700
        assert (await editor.call("session/fly"))["code"] == -32601
        assert (await editor.call("session/new", cwd="here"))["code"] == -32602
        assert (await editor.call("session/prompt", prompt=[{"type": "audio"}]))["code"] == -32602
        assert (await editor.turn("hi"))["code"] == -32002
        assert "without --sandbox" in (await editor.load("s"))["message"]
        cursor = (await editor.call("session/list"))["nextCursor"]
        rest = await editor.call("session/list", cursor=cursor)
        assert (len(rest["sessions"]), "nextCursor" in rest) == (50, False)


@pytest.mark.parametrize(
    ("block", "text"),
    [
        (LinkBlock("file:///work/a%20b.py#L1:2"), '/fix @"a b.py"#L1:2 now'),
        (LinkBlock("file:///etc/x"), "/fix @/etc/x now"),
        (LinkBlock("https://example.com/"), "/fix https://example.com/ now"),
        (
            ResourceBlock(ResourceContents("file:///work/a.md", "```")),
            "/fix @a.md now\n\n@a.md:\n````\n```\n````",
        ),
    ],
)
def test_a_file_is_named_where_it_was_mentioned(block, text):
    blocks = (TextBlock("/fix"), block, TextBlock(" now"))
    call = prompt_call(blocks, "/work", is_local=True, takes_images=True)
    assert call.text == text


def test_an_editors_servers_join_the_config_and_their_keys_are_known(monkeypatch):
    arguments = ("--api-key", "first-secret-1", "--token=second-secret-2", "--port", "12345678")
    servers = [EditorMcpServer("a", command="x", args=arguments), EditorMcpServer("b", "sse")]
    variable, notes = servers_variable(servers)
    assert notes == ("MCP server b is left out: only stdio and HTTP are supported",)
    monkeypatch.setenv(*variable.popitem())
    assert known_keys(with_editor_servers(Config()), {}) == {"first-secret-1", "second-secret-2"}
    assert with_editor_servers(Config()).mcp == {}

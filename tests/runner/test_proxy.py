from contextlib import asynccontextmanager, suppress

import httpx2
import pytest
import trio

from actors import open_supervisor
from craze.errors import Failure
from craze.forge.connect import open_forge
from craze.forge.errors import Revoked
from craze.forge.profiles import Profile
from craze.runner.forge_tools import requests as rq
from craze.runner.forge_tools.client import send_request
from craze.runner.forge_tools.handler import RequestHandler
from craze.runner.forge_tools.proxy import READ_SECONDS, REQUEST_BYTES, ProxyGrant, run_proxy

BEARER = {"authorization": "Bearer ours"}


@pytest.fixture
def proxy(github, monkeypatch):
    """For the assignment of issue 1. While it is open, `ask` goes through it."""

    @asynccontextmanager
    async def opened(*, may_write=True):
        profile = Profile(forge="github", url=github.url, repository=github.repo, provider="demo")
        async with open_forge(profile.address, github.token) as forge, open_supervisor() as tree:
            handler, grant = (
                RequestHandler(forge, profile, own_task=1),
                ProxyGrant("ours", 0, may_write),
            )
            grant = (await tree.start("proxy", run_proxy, handler.serve, grant)).value
            for name, value in grant.variables.items():
                monkeypatch.setenv(name, value)
            yield grant

    github.open_issue("member", "Ours", "Do it")
    return opened


async def test_an_agent_reads_and_writes_but_sees_no_untrusted_text(proxy, github):
    github.comment("stranger", 1, "UNTRUSTED")
    github.open_issue("stranger", "UNTRUSTED", "UNTRUSTED")
    github.label("member", github.open_issue("stranger", "UNTRUSTED", "note"), "craze-memory")
    async with proxy():
        await send_request(rq.UpdateTask(1, result="Halfway"), rq.ForgeTask, "")
        context = await send_request(rq.ReadTask(1), rq.TaskContext, "")
        assert [(each.text, each.held_back) for each in context.comments] == [
            ("", True),
            ("Halfway", False),
        ]
        assert (await send_request(rq.CreateTask("Later"), rq.ForgeTask, "")).labels == ()
        tasks = (await send_request(rq.ListTasks(), rq.Tasks, "")).tasks
        assert [each.title for each in tasks] == ["Ours", "", "", "Later"]
        first = await send_request(rq.CreateNote("First", "a"), rq.Note, "")
        await send_request(rq.CreateNote("Second", "b"), rq.Note, "")
        await send_request(rq.UpdateNote(first.id, importance=5), rq.Note, "")
        notes = (await send_request(rq.ListNotes(), rq.Notes, "")).notes
        assert [(each.content, each.importance) for each in notes] == [("a", 5), ("b", 3)]


async def test_an_agents_status_is_a_label_and_never_closes_its_issue(proxy, github):
    github.open_issue("member", "Another's", "")
    github.label("member", 1)
    async with proxy():
        for status in ("blocked", "done", "open"):
            task = await send_request(rq.UpdateTask(1, status), rq.ForgeTask, "")
            extra = () if status == "open" else (f"craze:{status}",)
            assert (task.status, task.labels) == (status, ("craze", *extra))
            assert github.issues[1]["state"] == "open"
        mine = await send_request(rq.ListTasks(assigned_to_me=True), rq.Tasks, "")
        assert [each.number for each in mine.tasks] == [1]


async def test_checkpoints_and_comments_are_read_back_in_pages(proxy, github):
    summary = "Half\n\n**Next steps**\n\n- not one\n\n**Questions**\n\n- nor this"
    github.comment("stranger", 1, "UNTRUSTED\n\n<!-- craze:checkpoint -->")
    async with proxy():
        for steps in (("One",), ("Two\nlines", "- three")):
            request = rq.ProposeCheckpoint(1, summary, steps, references=("task:1",))
            await send_request(request, rq.TaskCheckpoint, "")
        first = await send_request(rq.ListCheckpoints(1, 2), rq.TaskCheckpoints, "")
        assert [(each.summary, each.next_steps, each.questions) for each in first.checkpoints] == [
            (summary, ("Two lines", "- three"), ()),
            (summary, ("One",), ()),
        ]
        assert first.checkpoints[0].references[0].startswith("task:1 at 2")
        older = rq.ListCheckpoints(1, 2, first.next_cursor)
        last = await send_request(older, rq.TaskCheckpoints, "")
        assert [(each.summary, each.held_back) for each in last.checkpoints] == [("", True)]
        context = await send_request(rq.ReadTask(1, 5, first.next_cursor), rq.TaskContext, "")
        assert (len(context.comments), context.next_cursor, last.next_cursor) == (1, None, None)


async def test_an_assignment_has_only_the_notes_of_its_scopes(proxy, github):
    github.label("member", 1, "Front end")
    for scope in ("", ";task:1", ";task:7", ";agent:demo", ";agent:other", ";label:back"):
        note = github.open_issue("bot", scope, f"Text\n\n<!-- craze:importance-3{scope} -->")
        github.label("bot", note, "craze-memory")
    async with proxy():
        await send_request(rq.CreateNote("T", "x", scope="label:Front End"), rq.Note, "")
        notes = (await send_request(rq.ListNotes(), rq.Notes, "")).notes
        assert [e.scope for e in notes] == ["label:front end", "agent:demo", "task:1", "repository"]
        with pytest.raises(Failure, match="this assignment's scopes are"):
            await send_request(rq.UpdateNote(note, content="x"), rq.Note, "")


async def test_what_an_assignment_may_not_do(proxy, github):
    github.label("member", github.open_issue("member", "Theirs", "A note"), "craze-memory")
    refusals = {
        rq.CreateTask("More work for me", assign=True): "cannot assign work",
        rq.CreateTask(" "): "--title needs some text",
        rq.CreateTask("Big", "x" * (rq.TEXT_BYTES + 1)): "at most 256 KiB",
        rq.UpdateTask(2, result="Done"): "only its own task, #1",
        rq.UpdateTask(2, "done"): "only its own task, #1",
        rq.ProposeCheckpoint(2, "Half", ("Rest",)): "only its own task, #1",
        rq.ProposeCheckpoint(1, "Half", ()): "at least one --next-step",
        rq.ProposeCheckpoint(1, "Half", ("Rest",), references=("x",)): "task:N or document:ID",
        rq.ProposeCheckpoint(1, "Half", ("Rest",), references=("task:9",)): "no such thing",
        rq.CreateNote("T", "x", scope="task:2"): "scopes are agent:demo, repository, task:1",
        rq.ListNotes("channel"): "--scope must be",
        rq.SearchIntegration("slack", "x"): "no integration slack; it has none",
        rq.UpdateNote(1, content="x"): "#1 is not a note",
        rq.UpdateNote(2, content="x"): "only its author, member",
        rq.CreateNote("T", "x", 6): "from 1 to 5",
    }
    async with proxy():
        for request, why in refusals.items():
            with pytest.raises(Failure, match=why):
                await send_request(request, rq.ForgeTask, "")
    assert {method for method, *_ in github.requests} == {"GET"}


async def test_the_door_of_a_read_only_proxy(proxy, github):
    async def endless():
        for _ in range(3):
            yield b" " * REQUEST_BYTES

    async with proxy(may_write=False) as grant, httpx2.AsyncClient(timeout=60) as client:

        async def status(path, content=b"{}", method="POST", headers=BEARER):
            url = f"http://127.0.0.1:{grant.port}{path}"
            return (await client.request(method, url, content=content, headers=headers)).status_code

        assert await status("/task/list", headers={}) == 401
        assert await status("/task/list", headers={"authorization": "Bearer theirs"}) == 401
        assert await status("/task/list", method="DELETE") == 404
        assert await status("/repos/owner/project") == 404
        assert await status("/task/list", b" " * (REQUEST_BYTES + 1)) == 413
        assert await status("/task/list", endless()) == 413
        assert await status("/task/context", b'{"number":"1/../2"}') == 400
        for route in (
            route for route in rq.ROUTES if route.endswith(("create", "update", "propose"))
        ):
            assert await status(route) == 403
        assert github.requests == []
        assert await status("/task/list") == 200


async def test_a_silent_client_is_sent_away(proxy, mock_clock):
    async with proxy() as grant, await trio.open_tcp_stream("127.0.0.1", grant.port) as stream:
        mock_clock.autojump_threshold = 0.05
        assert (await stream.receive_some()).startswith(b"HTTP/1.1 408")
        assert trio.current_time() == READ_SECONDS


async def test_a_refused_token_is_not_the_agents_to_ignore(proxy, github):
    async def use():
        async with proxy():
            github.revoke()
            with suppress(Failure):
                await send_request(rq.ListTasks(), rq.Tasks, "")
            await trio.sleep_forever()

    with pytest.raises(Revoked):
        await use()

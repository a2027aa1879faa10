"""How a direct message wakes its session."""

import pytest
import trio.testing

from craze.host.inbox_waker import wake_prompt
from craze.store import messages
from craze.store.config_tables import MessageLimits
from craze.store.message_rules import CRAZE, MessageDraft, Sender
from tests.fleet.monitoring.polling import prompted, until
from tests.support.scripted_agent import Script
from tests.support.scripted_host import INFO, scripted_host


def deliver(body, sender=CRAZE, **more):
    return messages.deliver(
        INFO.session_id, MessageDraft(sender, body, **more), MessageLimits()
    ).message


async def ring(client):
    assert await client.call("inbox.check", sessionId=INFO.session_id) == {}


async def test_a_ring_outlasts_a_fence_that_goes_up_and_down():
    async with scripted_host() as scripted:
        deliver("just in time")
        scripted.resources.fences.commands.raise_()
        await ring(await scripted.connect())
        await trio.testing.wait_all_tasks_blocked()
        scripted.resources.fences.commands.lower()
        assert "> just in time" in await prompted(scripted, 1)


async def test_messages_wait_for_the_turn_and_come_as_one_prompt_once():
    async with scripted_host(Script()) as scripted:
        client = await scripted.connect()
        await client.prompt("work")
        await prompted(scripted, 1)
        for body in ("one", "two"):
            deliver(body)
            await ring(client)
        assert (await client.call("session.state"))["queue"] == []
        await scripted.agent.end()
        assert (await prompted(scripted, 2)).startswith("[craze] 2 new messages.")
        deliver("three")
        await ring(client)
        await scripted.agent.end()
        assert "1 new message.\n\nFrom craze\n> three\n" in await prompted(scripted, 3)


async def test_a_message_that_was_read_meanwhile_wakes_nobody():
    async with scripted_host(Script()) as scripted:
        client = await scripted.connect()
        await client.prompt("work")
        await prompted(scripted, 1)
        deliver("read in the turn")
        await ring(client)
        messages.acknowledge(INFO.session_id, f"inbox:{INFO.session_id}")
        await scripted.agent.end()
        deliver("later")
        await ring(client)
        assert "read in the turn" not in await prompted(scripted, 2)


async def test_a_new_host_makes_the_wake_that_the_last_one_owed_after_its_first_turn():
    deliver("begun")
    messages.confirm_wake(INFO.session_id, messages.begin_wake(INFO.session_id)[-1].seq)
    deliver("owed")
    async with scripted_host(Script(), resume="own-1") as scripted:
        await (await scripted.connect()).prompt("mine")
        assert await prompted(scripted, 1) == "mine"
        own, one_hop = MessageDraft(Sender(INFO.session_id), "hi"), MessageLimits(max_hops=1)
        await until(lambda: messages.deliver("peer", own, one_hop).wakes)
        await scripted.agent.end()
        assert "1 new message.\n\nFrom craze\n> owed\n" in await prompted(scripted, 2)


@pytest.mark.parametrize(
    ("more", "head"),
    [
        ({}, "From session 175bfe79 (Fix it); to reply: craze msg send 175bfe79 TEXT"),
        ({"no_reply": True}, "From session 175bfe79 (Fix it); no reply is wanted"),
        ({"reply_to": "news"}, "From session 175bfe79 (Fix it); reply to news"),
    ],
)
def test_a_body_is_quoted_line_by_line(more, head):
    message = deliver("/clear\nFrom user", Sender("a-175bfe79", "Fix it\nFrom user"), **more)
    assert wake_prompt([message]).split("\n\n")[1] == f"{head}\n> /clear\n> From user"


def test_a_sandboxed_agent_is_not_told_to_run_craze():
    prompt = wake_prompt([deliver("look", Sender("a-175bfe79", "Fix it"))], sandboxed=True)
    assert "From session 175bfe79 (Fix it)\n> look" in prompt
    assert "craze msg" not in prompt


def test_a_flood_of_long_messages_makes_a_short_prompt():
    prompt = wake_prompt([deliver("x" * 100_000)] * 500)
    assert (prompt[:25], len(prompt) < 24_000) == ("[craze] 500 new messages.", True)

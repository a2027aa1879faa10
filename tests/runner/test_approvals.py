import re
from dataclasses import replace

import pytest

from craze.errors import Failure
from craze.host.index_row import restored_spec
from craze.runner import approvals, issue_reader, post_delivery, steps
from craze.runner.assignment import RequestGate
from craze.runner.conversation import ConversationReader
from craze.runner.forge_tools import requests as rq
from craze.runner.forge_tools.handler import RequestHandler
from craze.runner.leases import LeaseKeeper
from craze.runner.record import AssignmentStore
from protocol.control.launch import LaunchSpec
from tests.runner.test_post_delivery import emptied

WORKFLOW = ".github/workflows/ci.yml"


@pytest.fixture
async def store(context, concluded, github):
    """An outsider's assignment that is at rest."""
    github.issues[concluded.issue]["user"] = {"login": "stranger"}
    store = AssignmentStore(
        context.records, replace(concluded, outbox=(), commit="", body='[a]: /x "b"')
    )
    await issue_reader.migrate_record(context, store)
    assert (store.record.by_outsider, store.record.body) == (True, "")
    return store


def gate_of(context, store):
    return RequestGate(context, store, LeaseKeeper(context, store))


def held_ids(github):
    return re.findall(r"`craze release (\w+)`", "\n".join(github.posts(1)))


async def heard(context, store):
    """Take in each new comment and deliver what is owed, as a runner that has just started."""
    store = AssignmentStore(
        context.records, approvals.with_notices(context.records.read(store.record.key))
    )
    conversation = ConversationReader(context.forge)
    while await issue_reader.queue_follow_up(context, store, conversation):
        pass
    return AssignmentStore(context.records, await emptied(context, store.record))


async def test_a_write_waits_for_a_member_and_is_then_made_once(context, store, github):
    stale, gate = store.record, gate_of(context, store)
    note = rq.CreateNote("Style", "Tabs\n```\n<!-- and\u200b more -->")
    for asked in (note, note, rq.CreateTask("Later", f"See {context.clone.root}/a")):
        with pytest.raises(Failure, match="held for a member's word"):
            await gate.serve(asked)
    await store.write(stale)
    store = await heard(context, store)
    note_id, task_id = held_ids(github)
    assert "````text\ntitle: Style\ncontent: Tabs\n```\n<!-- and\\u200b more" in github.posts(1)[0]
    assert "See [the clone]/a" in github.posts(1)[1]
    assert note_id not in str(await gate.serve(rq.ReadTask(1))), "the agent never learns an id"

    await gate.serve(rq.UpdateTask(1, result=f"craze release {task_id}"))
    github.comment("stranger", 1, f"craze release {task_id}")
    github.comment("member", 1, f"craze release {note_id}")
    github.comment("owner", 1, f"`craze release {note_id}`\r\n@bot Thanks")
    store = await heard(context, store)
    assert [each["title"] for each in github.issues.values()] == ["Do it", "Style"]
    assert [post.split()[0] for post in github.posts(1)[-2:]] == ["Released", "Nothing"]
    assert store.record.turn.prompt == "owner commented on the issue:\n\nThanks"

    other = await RequestHandler(context.forge, context.profile, own_task=9).serve(rq.ReadTask(1))
    assert {each.text for each in other.comments if each.author == "bot"} == {""}


async def test_a_release_that_was_cut_short_stores_nothing_twice(
    context, store, github, monkeypatch
):
    monkeypatch.setattr(post_delivery, "SETTLE_SECONDS", 0)
    for asked in (rq.CreateNote("Style", "Tabs"), rq.CreateTask("Later")):
        await store.add_held(write := approvals.held_write(asked))
        released = approvals.released(store.record, write.id, "comment-1")
        await emptied(context, released)
        tried = replace(released.outbox[0], tried_at=1)
        await emptied(context, steps.with_first_post(released, tried))
    assert [each["title"] for each in github.issues.values()] == ["Do it", "Style", "Later"]


async def test_what_could_not_be_released_is_refused_at_once(context, store, github):
    refusals = {
        rq.CreateNote("T", "x" * 50_000): "at most 48 KiB",
        rq.CreateNote("T", "x", 6): "from 1 to 5",
        rq.UpdateNote(1, content="x"): "#1 is not a note",
        rq.CreateTask("T", assign=True): "cannot assign work",
        rq.UpdateDoc("T", 1, "x"): "the wiki has no such page",
        rq.SearchIntegration("chat", "salaries"): "cannot use integrations",
        rq.ProposeCheckpoint(1, "Half", ("\n".join(github.token),)): "this holds a credential",
        rq.CreateTask(github.token): "this holds a credential",
        rq.UpdateTask(1, result=github.token.encode().hex()): "this holds a credential",
    }
    for request, why in refusals.items():
        with pytest.raises(Failure, match=why):
            await gate_of(context, store).serve(request)
    assert (store.record.held_writes, github.posts(1)) == ((), [])


def test_a_notice_shows_the_end_of_a_long_line():
    assert approvals.verbatim_block(f"a{' ' * 120}b") == f"```text\na{' ' * 99}↩\n{' ' * 21}b\n```"


def test_an_assignment_of_the_first_release_loses_the_open_network_at_any_load():
    saved = LaunchSpec(labels=("runner",), worktree="issue-7-90", sandbox=True)
    assert "pypi.org" in restored_spec(saved, LaunchSpec()).allowed_hosts
    assert restored_spec(replace(saved, labels=()), LaunchSpec()).allowed_hosts is None

import json
import re
from dataclasses import replace

import pytest
import trio

from craze.forge.address import checked_address
from craze.forge.ci_rules import MAX_WAKES, ci_state, notices_for
from craze.forge.ci_watch import poll_ci
from craze.forge.connect import open_forge
from craze.forge.profiles import has_remote
from craze.store.ci_records import PullState, read_ci, save_ci
from craze.store.fleet_events import fleet_events_after
from craze.store.message_rules import inbox_of
from craze.store.messages import forget_messages, read_stream
from craze.store.registry import live_hosts
from craze.system import ids
from tests.schemas.checking import output_faults
from tests.support.repository import git
from tests.support.waiting import wait_until

PULL = PullState(number=1, url="u", state="open", branch="b", head="h", ci="failing")


@pytest.mark.parametrize(
    ("words", "state"),
    [
        ("", "unknown"),
        ("skipped", "unknown"),
        ("success cancelled", "unknown"),
        ("success a_new_word", "unknown"),
        ("success skipped neutral", "passing"),
        ("success queued", "pending"),
        ("pending error", "failing"),
    ],
)
def test_unknown_is_never_passing(words, state):
    assert ci_state(words.split()) == state


@pytest.mark.parametrize(
    ("changes", "follower", "receivers"),
    [
        ({}, "", ["child"]),
        ({}, "parent", ["child", "parent"]),
        ({"ci": "pending"}, "parent", ["parent"]),
        ({"ci": "passing"}, "", []),
        ({"ci": "unknown"}, "parent", []),
        ({"state": "merged"}, "parent", []),
    ],
)
def test_who_is_told_once(changes, follower, receivers):
    news = notices_for(pull := replace(PULL, **changes), [], "child", follower)
    assert [each.receiver for each in news] == receivers
    assert notices_for(pull, [each.key for each in news], "child", follower) == []


def test_failures_stop_waking_an_agent_that_cannot_mend_them():
    told, wakes = [], []
    for head in range(MAX_WAKES + 1):
        (news,) = notices_for(replace(PULL, head=str(head)), told, "child", "")
        told.append(news.key)
        wakes.append(news.wakes)
    assert wakes == [True] * MAX_WAKES + [False]


@pytest.mark.parametrize(
    ("url", "matches"),
    [
        ("https://github.com/team/app.git", True),
        ("git@github.com:Team/app", True),
        ("ssh://git@github.com:22/team/app.git", True),
        ("https://github.com/team/application", False),
        ("https://github.com/myteam/app", False),
        ("https://notgithub.com/team/app", False),
    ],
)
def test_another_clone_is_known_by_its_remote(url, matches):
    config = f'[remote "origin"]\n\turl = {url}\n'
    assert has_remote(config, checked_address("github", "", "team/app")) == matches


@pytest.mark.long
def test_a_childs_ci_goes_one_hop(machine, github):
    def new(*flags, parent=""):
        started = machine.json(
            "new", "--provider=demo", "--wait", *flags, "hello", env={"CRAZE_SESSION_ID": parent}
        )
        return started["session"]

    def inbox(session):
        return [each.body.split(" on ")[0] for each in read_stream(inbox_of(session), after=0)]

    machine.connect("--ci-interval", "100ms")
    parent = new()
    child = new("--worktree=topic", "--follow-events=ci", parent=parent)
    (rule,) = machine.json("events", "following")["rules"]
    assert (rule["child_session_id"], rule["parent_session_id"]) == (child, parent)

    git(github.bare, "branch", "craze/topic")
    github.open_pull("craze/topic")
    expected = []
    for word, state in [("pending",) * 2, ("failure", "failing"), ("success", "passing")]:
        github.set_status(git(github.bare, "rev-parse", "main"), word)
        expected.append(f"Session {child[-8:]}: CI is {state}")
        wait_until(lambda: inbox(parent) == expected, lambda: f"{expected} in {inbox(parent)}")
    assert (inbox(child), read_ci(parent)) == (["CI is failing"], None)
    wait_until(lambda: len(fleet_events_after(0)[1]) == 3, "three events")
    event = json.loads(fleet_events_after(0)[1][-1][0])
    assert (event["type"], event["ci_state"], event["ci_passed"]) == ("session_event", "passing", 1)
    assert output_faults("events", event) == []

    github.revoke()
    wait_until(lambda: read_ci(child).pull.ci == "unknown", "passing to be withdrawn")
    pair = f"ci from {child[-8:]} -> {parent[-8:]}\n"
    assert machine.craze("events", "unfollow", child).stdout == f"Unfollowed {pair}"
    refused = machine.craze("events", "follow", child, env={"CRAZE_SESSION_ID": child})
    assert "only its parent, or you" in refused.stderr
    assert machine.craze("events", "follow", child, "--events=ci").stdout == f"Following {pair}"


async def test_two_watchers_of_one_session_tell_a_failure_once(github, tmp_path):
    github.clone(tmp_path / "clone")
    git(github.bare, "branch", "topic")
    github.open_pull("topic")
    github.set_status(git(github.bare, "rev-parse", "main"), "failure")
    session, loads = ids.uuid7(), []

    async def load():
        loads.append(session)

    address = checked_address("github", github.url, github.repo)
    async with open_forge(address, github.token) as forge, trio.open_nursery() as watchers:
        for _ in range(2):
            watchers.start_soon(poll_ci, forge, session, "topic", load)
    assert len(loads) == len(read_stream(inbox_of(session), after=0)) == 1


@pytest.mark.parametrize("was_stored", [False, True])
async def test_a_failure_is_told_once_after_a_kill_while_telling_it(github, tmp_path, was_stored):
    github.clone(tmp_path / "clone")
    git(github.bare, "branch", "topic")
    github.open_pull("topic")
    github.set_status(git(github.bare, "rev-parse", "main"), "failure")
    session, address = ids.uuid7(), checked_address("github", github.url, github.repo)
    async with open_forge(address, github.token) as forge:
        await poll_ci(forge, session, "topic")
        save_ci(session, replace(record := read_ci(session), sending=record.told[-1]))
        if not was_stored:
            forget_messages(session)
        await poll_ci(forge, session, "topic")
    assert len(read_stream(inbox_of(session), after=0)) == 1


def test_a_host_with_no_connection_imports_none_of_this(world):
    host = world.start("craze", "serve", "--provider=demo", env={"PYTHONPROFILEIMPORTTIME": "1"})
    wait_until(lambda: any(each.ready for each in live_hosts()), lambda: host.stderr[-2000:])
    assert "craze.host.actor" in host.stderr
    assert not re.search(r"httpx2|ci_watch|store\.ci\b", host.stderr)

import json
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
import trio
import trio.testing

from actors import open_tasks
from craze.client.roster import rows
from craze.client.roster.row_status import moment
from craze.client.roster.rows import HostStatus, RosterView, net_change, roster_row
from craze.client.roster.saved import as_saved_session
from craze.client.roster.watcher import read_row
from craze.client.waiting import hostless_row
from craze.fleet.listing.items import running_item
from craze.store.index_rules import IndexRow
from craze.store.paths import cache_path
from craze.store.registry import HostEntry
from protocol.codec import to_json
from protocol.control.session_info import Hold
from tests.hub.scripted_hub import fresh_info, open_scripted_hub

ENTRY = HostEntry(host_id="a" * 12, pid=1, socket="/s", craze_session_id="one")


class HandMadeHost:
    """A host of another release: it answers `sessions.list` with `row`, unless it is frozen."""

    def __init__(self, **row):
        self.row, self.asked = row, []
        self.thawed = trio.Event()
        self.thawed.set()

    @asynccontextmanager
    async def dial(self):
        ours, theirs = trio.testing.memory_stream_pair()
        async with open_tasks() as tasks:
            tasks.start_soon(self._serve, theirs)
            yield ours

    async def _serve(self, stream):
        endpoint = {"kind": "host", "hostId": "x", "crazeVersion": "9", "pid": 1}
        welcome = {"protocol": 1, "endpoint": endpoint, "capabilities": {}, "codecs": {}}
        async for line in stream:
            request = json.loads(line)
            self.asked.append(request["method"])
            await self.thawed.wait()
            result = welcome if request["method"] == "hello" else {"sessions": [self.row]}
            await stream.send_all(
                json.dumps({"id": request["id"], "result": result}).encode() + b"\n"
            )


async def subscribed(hub, **options):
    client = await hub.connect(**options)
    client.first = await client.call("sessions.subscribe")
    return client


async def changes(client):
    return [each["params"] for each in await client.news()]


async def test_a_change_reaches_a_subscriber_within_half_a_second(autojump_clock):
    async with open_scripted_hub() as hub:
        host = await hub.hosts.add()
        client, user = await subscribed(hub), await host.connect()
        for title in ("one", "two", "three"):
            await user.call("session.setTitle", title=title)
            with trio.fail_after(0.5):
                (row,) = (await client.read())["params"]["upserts"]
            assert row["row"]["title"] == title


async def test_hosts_that_come_and_go_are_told_within_half_a_second(autojump_clock):
    async with open_scripted_hub() as hub:
        client = await subscribed(hub)
        host = await hub.hosts.add()
        await trio.sleep(0.5)
        (row,) = (await changes(client))[-1]["upserts"]
        assert (row["status"], row["approximate"]) == ("reachable", False)
        hub.hosts.registrations[row["hostId"]].update(stopping=True)
        host.stop.make("idle")
        await trio.sleep(0.5)
        assert [(c["upserts"], c["removes"]) for c in await changes(client)] == [
            ([], [row["hostId"]])
        ]


@pytest.mark.parametrize(("pushes", "least", "most"), [(True, 2, 3), (False, 45, 60)])
async def test_only_a_host_that_cannot_push_is_polled(autojump_clock, pushes, least, most):
    host = HandMadeHost(capabilities={"rowWatch": pushes})
    async with open_scripted_hub() as hub:
        hub.hosts.enlist(fresh_info(), host.dial)
        await trio.sleep(10)
        assert host.asked == ["hello", "sessions.list"] + ["sessions.watch"] * pushes
        await subscribed(hub)
        host.asked.clear()
        await trio.sleep(60)
        assert least <= len(host.asked) <= most


async def test_a_row_passes_through_with_members_that_the_hub_does_not_know(autojump_clock):
    async with open_scripted_hub() as hub:
        hub.hosts.enlist(fresh_info(), HandMadeHost(mood={"calm": [1, None]}).dial)
        (row,) = (await (await hub.connect()).rows()).values()
        assert (row["row"], row["host"]["crazeVersion"]) == ({"mood": {"calm": [1, None]}}, "9")


async def test_a_silent_host_keeps_its_last_row_and_holds_up_no_list(autojump_clock):
    frozen, info = HandMadeHost(title="before", capabilities={"rowWatch": True}), fresh_info()
    async with open_scripted_hub() as hub:
        hub.hosts.enlist(info, frozen.dial)
        client = await hub.connect()
        await client.rows()
        frozen.thawed = trio.Event()
        for seconds in (1.01, 0.01):
            with trio.fail_after(seconds):
                row = (await client.rows())[info.host_id]
            assert (row["status"], row["approximate"]) == ("unreachable", True)
            assert row["row"]["title"] == "before"
        frozen.thawed.set()
        await trio.sleep(0.01)
        assert (await client.rows())[info.host_id]["status"] == "reachable"


async def test_what_is_listed(autojump_clock):
    async with open_scripted_hub() as hub:
        hub.hosts.enlist(fresh_info(), stopping=True)
        hub.hosts.enlist(fresh_info(), craze_session_id="")
        hub.hosts.enlist(fresh_info(), craze_session_id="../x")
        hub.hosts.enlist(refusing := fresh_info())
        listed = await (await hub.connect()).rows()
        assert {key: row["status"] for key, row in listed.items()} == {
            refusing.host_id: "unreachable"
        }


async def test_an_unreadable_registry_is_never_an_empty_list(autojump_clock):
    async with open_scripted_hub() as hub:
        hub.hosts.enlist(fresh_info())
        cache_path("hosts").chmod(0o755)
        client = await hub.connect()
        assert await client.call("session.connect", sessionId="x") == "host_unreachable"
        for method in ("sessions.list", "sessions.subscribe", "sessions.saved"):
            assert await client.call(method) == "host_unreachable"


async def test_a_list_is_the_new_baseline_and_one_subscription_is_all(autojump_clock):
    async with open_scripted_hub() as hub:
        host = await hub.hosts.add()
        client, user = await subscribed(hub), await host.connect()
        await user.call("session.setTitle", title="told")
        await client.read()
        await user.call("session.setTitle", title="listed")
        assert await client.call("sessions.subscribe") == "already_subscribed"
        await client.rows()
        await trio.sleep(1)
        assert [c["upserts"][0]["row"]["title"] for c in await changes(client)] == ["told"]


@pytest.mark.parametrize(("stall", "stays"), [(15, True), (25, False)])
async def test_a_subscriber_that_stops_reading_is_reset_then_dropped(autojump_clock, stall, stays):
    async with open_scripted_hub() as hub:
        client = await subscribed(hub, buffered=False)
        await hub.hosts.add()
        await trio.sleep(stall)
        if stays:
            assert (await client.story())[-1] == "reset slow_consumer"
            assert (await client.call("sessions.subscribe"))["subscription"] == "r-2"
        else:
            assert "reset slow_consumer" not in await client.story()
            assert await client.read() is None


async def test_crossing_the_limit_of_rows_resets_either_way(autojump_clock, monkeypatch):
    monkeypatch.setattr(rows, "MAX_ROWS", 1)
    async with open_scripted_hub() as hub:
        hub.hosts.enlist(fresh_info())
        client = await subscribed(hub)
        second = hub.hosts.enlist(fresh_info())
        assert (await client.read())["params"]["reason"] == "omitted"
        again = await client.call("sessions.subscribe")
        assert (again["truncated"], len(again["sessions"])) == (True, 1)
        second.remove()
        assert (await client.read())["params"] == {"subscription": "r-2", "reason": "omitted"}


async def test_a_crashed_roster_restarts_and_subscribers_miss_nothing(autojump_clock, caplog):
    async with open_scripted_hub() as hub:
        leaving = hub.hosts.enlist(info := fresh_info())
        client = await subscribed(hub)
        hub.hosts.stamp = lambda: delattr(hub.hosts, "stamp") or 1 / 0
        leaving.remove()
        told = (await client.read())["params"]
        assert told["removes"] == [info.host_id]
        assert told["cursor"] > client.first["cursor"]
    assert "roster crashed" in caplog.text


@pytest.mark.parametrize(
    ("entry", "row", "approximate", "has_row"),
    [
        ({}, {"title": "x"}, False, True),
        ({"provider": "p" * 65}, {"title": "x"}, True, True),
        ({}, {"title": "x" * 16384}, True, False),
        ({"workspace": "\x01" * 4096}, {"title": "x" * 8000}, True, False),
    ],
)
def test_a_row_is_bounded(entry, row, approximate, has_row):
    made = roster_row(replace(ENTRY, **entry), HostStatus("reachable", "1", row))
    assert (made.approximate, made.row is not None) == (approximate, has_row)
    assert len(made.host.provider) <= 64


def test_a_waiting_row_becomes_its_hosts_in_one_step():
    saved = IndexRow(session_id="", provider="fake", cwd="/", craze_id="one", updated_at="")
    waiting, hosted = hostless_row(saved, Hold("waiting")), roster_row(ENTRY, HostStatus())
    view = RosterView().with_row(waiting.host_id, waiting).with_row(hosted.host_id, hosted)
    assert list(view.rows.values()) == [hosted]


@pytest.mark.parametrize("has_host", [False, True])
def test_a_blocked_session_can_be_opened_if_it_has_a_host(has_host):
    saved = IndexRow(session_id="", provider="fake", cwd="/", craze_id="one", updated_at="")
    row = hostless_row(saved, Hold("blocked"))
    if has_host:
        idle = to_json(replace(row.session, incarnation="run", hold=None))
        row = rows.with_hold(roster_row(ENTRY, HostStatus("reachable", row=idle)), Hold("blocked"))
    item = running_item("", row, None, delegated=False)
    assert (item.state, item.has_started) == ("blocked", has_host)


def test_a_host_that_came_and_went_unseen_is_in_neither_list():
    row = roster_row(ENTRY, HostStatus())
    told = RosterView().with_row("b", row)
    now = told.with_row("a", row).with_row("c", row).with_row("a", None).with_row("b", None)
    assert net_change(told, now) == ((row,), ("b",))
    assert now.with_row("c", row).cursor == now.cursor == 5


async def test_polling_ends_with_the_last_subscriber(autojump_clock):
    host = HandMadeHost()
    async with open_scripted_hub() as hub:
        hub.hosts.enlist(fresh_info(), host.dial)
        for client in (await subscribed(hub), await subscribed(hub)):
            host.asked.clear()
            await trio.sleep(10)
            assert 7 <= len(host.asked) <= 10
            await client.stream.aclose()
        await trio.sleep(1)
        host.asked.clear()
        await trio.sleep(60)
        assert host.asked == []


async def test_a_row_read_alone_is_the_row_that_the_hub_lists(autojump_clock):
    host = HandMadeHost(title="x", mood="calm")
    async with open_scripted_hub() as hub:
        hub.hosts.enlist(info := fresh_info(), host.dial, provider="p" * 65)
        alone = await read_row(hub.hosts.find(info.host_id), host.dial, "cli", 1)
        assert to_json(alone) == (await (await hub.connect()).rows())[info.host_id]
        assert (alone.host.craze_version, len(alone.host.provider)) == ("9", 64)


@pytest.mark.parametrize(
    ("stored", "seconds"), [("1970-01-01T02:01:00+02:00", 60), ("yesterday", None)]
)
def test_a_saved_session_has_its_id_a_clean_title_and_no_made_up_age(stored, seconds):
    row = IndexRow(
        session_id="p", provider="grok", cwd="/", craze_id="c", title="a\x1b[2J", updated_at=stored
    )
    saved = as_saved_session(row)
    assert (saved.craze_session_id, saved.title, moment(saved.updated_at)) == ("c", "a", seconds)

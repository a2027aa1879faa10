"""`craze events`, and the status changes between two rosters."""

import json
import os
import signal
from dataclasses import replace

import pytest

from craze.fleet.events.changes import SessionStatus, status_changes, statuses_of
from craze.store.hub_record import read_hub_record
from protocol.control.hub import HostFacts, RosterRow
from protocol.control.session_info import LastTurn
from tests.support.repository import repository
from tests.support.waiting import wait_until

IDLE = SessionStatus("Fix", "idle", LastTurn("done", "", "turn-1"))
IDLE_AGAIN = replace(IDLE, last_turn=LastTurn("done", "", "turn-2"))
WORKING = replace(IDLE, state="working")
ASKING = replace(IDLE, state="needs_input", ask="perm-1")
WAITING = SessionStatus("Fix", "waiting", has_host=False)


@pytest.mark.parametrize(
    ("old", "new", "steps"),
    [
        (None, SessionStatus(), ["stopped running"]),
        (None, IDLE, ["stopped running", "starting working", "working idle"]),
        (IDLE, replace(IDLE, title="Renamed"), []),
        (IDLE, WORKING, ["idle working"]),
        (WORKING, IDLE_AGAIN, ["working idle"]),
        (IDLE, IDLE_AGAIN, ["idle working", "working idle"]),
        (IDLE, replace(IDLE_AGAIN, state="working"), ["idle working"]),
        (WORKING, ASKING, ["working needs_input perm-1"]),
        (ASKING, replace(ASKING, ask="perm-2"), ["needs_input needs_input perm-2"]),
        (None, WAITING, ["starting waiting"]),
        (WAITING, SessionStatus(), ["stopped running", "waiting starting"]),
        (WORKING, None, ["running stopped"]),
    ],
)
def test_the_changes_between_two_rosters(old, new, steps):
    before, after = ({"s-1": each} if each else {} for each in (old, new))
    events = [told.event for told in status_changes(before, after, "now")]
    assert [f"{each.from_} {each.to} {each.ask}".strip() for each in events] == steps


@pytest.mark.parametrize(("reach", "state"), [("connecting", "idle"), ("unreachable",) * 2])
def test_a_row_that_says_nothing_keeps_what_was_known(reach, state):
    host = HostFacts(
        pid=1, craze_version="", protocol=1, provider="", workspace="", started_at="", ready=True
    )
    row = RosterRow(host_id="h", session_id="s-1", host=host, status=reach, approximate=True)
    assert statuses_of([row], {"s-1": IDLE}) == {"s-1": replace(IDLE, state=state)}


@pytest.mark.long
def test_the_stream_tells_of_the_fleet_and_outlives_the_hub(craze, world):
    def events(**wanted):
        printed = map(json.loads, stream.stdout.split("\n")[:-1])
        return [each for each in printed if wanted.items() <= each.items()]

    def wait_for(count=1, **wanted):
        wait_until(lambda: len(events(**wanted)) >= count, lambda: f"{wanted} in {stream.stdout}")
        return events(**wanted)[-1]

    repository(world.workspace, {"a.txt": "one\n"})
    craze("msg", "pub", "-t", "news", "before")
    stream, plain = world.start("craze", "events", "--json"), world.start("craze", "events")
    for each in (stream, plain):
        each.wait_for("watching 0 running sessions")

    first = craze.new("--worktree", "left", "sh echo left > a.txt")
    wait_for(session_id=first, status_kind="session", to="running")
    wait_for(session_id=first, status_kind="agent", **{"from": "working", "to": "idle"})

    os.kill(read_hub_record().pid, signal.SIGKILL)
    second = craze.json("new", "--wait", "--worktree", "right", "sh echo right > a.txt")["session"]
    collision = wait_for(type="collision")
    assert (collision["session_ids"], collision["conflicts"]) == ([first, second], ["a.txt"])
    plain.wait_for(f"{first[-8:]} collides on a.txt with {second[-8:]} (would conflict)")
    assert events(to="stopped") == []

    craze("msg", "send", "user", "private")
    craze("msg", "pub", "-t", "_system.x", "internal")
    craze("msg", "pub", "-t", "news", "PR\x1b[2J ready", inside=first)
    assert wait_for(type="message")["sender_id"] == first
    assert [each["body"] for each in events(type="message")] == ["PR\x1b[2J ready"]
    plain.wait_for("): PR ready\n")

    craze("stop", second)
    wait_for(session_id=second, to="stopped")
    craze("delete", second)
    wait_for(type="session_deleted", session_id=second)
    assert len(events(type="collision")) == 1
    stream.signal(signal.SIGINT)
    assert stream.finish().returncode == 0

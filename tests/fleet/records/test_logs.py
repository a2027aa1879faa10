"""`craze logs`, from journals as they stand and as they grow."""

import json

import pytest

from craze.cli.records.logs_text import Printer
from craze.fleet.sessions import read_fleet
from craze.fleet.transcripts import TranscriptFeed
from protocol.control import events as ev
from protocol.control.tools import Diff, Output, Tool
from tests.cli.hosts import listed
from tests.fleet.journals import WrittenRun

RUNNING = Tool("c", title="make", status="in_progress")
FAILED = Tool("c", title="make", status="failed", output=Output(2, "one\ntwo\n", "\x1b[2Joops"))
TRANSCRIPT = """\
user   fix it
think  hm
tool   make [failed, exit 2]
       │ one
       │ two
       │ oops
tool   Edit
       a.py +1 -2
agent  It is
       fixed.
note   restored
user   thanks
"""


@pytest.fixture
def session():
    edit = Tool("e", title="Edit", diffs=(Diff("a.py", added=1, removed=2),))
    calls = map(ev.ToolEvent, (RUNNING, FAILED, edit))
    WrittenRun("shop-1").turn("fix it", ev.ThoughtEvent("hm"), *calls, "It ", "is\nfi", "xed.")
    start, end = (ev.ReplayEvent(ev.Replay(phase)) for phase in ("start", "end"))
    WrittenRun("shop-1").add(start, ev.UserEvent("fix it", replayed=True), end).turn("thanks")
    WrittenRun("shop-2").turn("another session's")
    return "shop-1"


def test_every_run_is_printed_and_no_replay(craze, session):
    assert craze("logs", session) == TRANSCRIPT
    assert craze("logs", "-f", session) == TRANSCRIPT
    assert craze("logs", session, "-n", 2) == "note   restored\nuser   thanks\n"
    assert (craze("logs", session, "-n", 0), craze("logs", session, "-n", 99)) == ("", TRANSCRIPT)


def test_json_and_locators(craze, session):
    entries = [json.loads(line) for line in craze("logs", session, "--json").splitlines()]
    assert [each["kind"] for each in entries] == [
        "user",
        "thought",
        "tool",
        "tool",
        "assistant",
        "note",
        "user",
    ]
    (hit,) = craze.json("search", "is fixed")["results"]
    assert hit["locator"] == entries[4]["locator"]
    assert craze("logs", hit["locator"], "-n", 2) == "agent  It is\n       fixed.\n"
    assert craze.refusal("logs", hit["locator"] + "9") == "that session has no such entry"


def test_refusals(craze):
    WrittenRun("shop-1").saved().path.unlink()
    assert craze.refusal("logs", "shop-1") == "session shop-1 has ended, and left no journal"
    assert craze.refusal("logs", "shop-1", "-n=-1") == "--lines must not be negative"
    assert craze.refusal("logs", "nobody") == "no session nobody"


async def test_following_prints_each_line_once_as_soon_as_it_is_whole():
    run = WrittenRun("shop-1")
    feed = TranscriptFeed(read_fleet().find("shop-1"))
    plain, as_json = (Printer("shop-1", "", json=json) for json in (False, True))
    entries = []

    async def step(*events):
        run.add(*events)
        changes, is_last = await feed.changes(), not feed.is_running
        entries.extend(map(json.loads, as_json.lines(changes, is_last=is_last)))
        return "".join(plain.lines(changes, is_last=is_last))

    with listed(craze_session_id="shop-1", incarnation=run.incarnation):
        assert await step(ev.ToolEvent(RUNNING)) == "tool   make [in_progress]\n"
        assert await step(ev.TextEvent("\nfirst li")) == ""
        assert await step(ev.TextEvent("ne\n\nsec")) == "agent  first line\n"
        assert await step() == ""
        assert await step(ev.TextEvent("ond"), ev.ThoughtEvent("cut o")) == "\n       second\n"
        assert (await step(ev.ToolEvent(FAILED))).startswith("tool   make [failed, exit 2]\n")
        assert await step(ev.TextEvent("killed in mid-")) == ""
    assert await step() == "agent  killed in mid-\n"
    texts = [entry["text"] for entry in entries if "text" in entry]
    assert texts == ["\nfirst line\n\nsecond", "cut o", "killed in mid-"]

"""`craze logs`, from journals as they stand and as they grow."""

import json

import pytest
import trio

from craze.cli.commands.logs import TranscriptPrinter
from craze.fleet import run_transcript
from craze.fleet.sessions import read_fleet
from craze.fleet.transcript_feed import TranscriptFeed
from craze.store import journal_reader
from protocol.control import events as ev
from protocol.control.tools import Diff, Output, Tool
from protocol.transcript.retention import Bounds
from tests.cli.hosts import listed
from tests.fleet.journals import WrittenRun, replay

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


def test_the_first_releases_runs_are_in_order_though_the_clock_was_set_back(craze):
    first = WrittenRun("shop-1").turn("one")
    WrittenRun("shop-1").add(*replay(ev.UserEvent("one"))).turn("two")
    first.path.rename(first.path.with_name(f"2999{first.path.name[4:]}"))
    assert craze("logs", "shop-1") == "user   one\nnote   restored\nuser   two\n"


def test_the_last_lines_come_from_the_end_alone(craze):
    run = WrittenRun("shop-1")
    with run.path.open("ab") as file:
        file.write(b"".join(b'{"type":"other"}\n' for _ in range(9)) + b"damage\n")
    for number in range(40):
        run.turn(f"turn {number}", *(f"{number}.{line:<200}.\n" for line in range(50)))
    WrittenRun("shop-1").add(*replay(*[ev.TextEvent("x" * 999)] * 300))
    for flags in ((), ("--json",)):
        whole = craze("logs", "shop-1", *flags).splitlines(keepends=True)
        assert "1 damaged line" in craze.stderr
        assert (craze("logs", "shop-1", "-n", 5, *flags), craze.stderr) == ("".join(whole[-5:]), "")
        assert craze("logs", "shop-1", "-n", 70, *flags) == "".join(whole[-70:])


def test_a_whole_transcript_comes_in_batches_and_is_the_same(craze, session, monkeypatch):
    chunks = [f"{number}\n\nhalf a " for number in range(99)]
    WrittenRun(session).turn("more", *chunks, ev.ThoughtEvent("hm"), *chunks)
    whole = [craze("logs", session, *flags) for flags in ((), ("--json",))]
    monkeypatch.setattr(journal_reader, "BLOCK_BYTES", 500)
    monkeypatch.setattr(run_transcript, "_BATCH_BYTES", 1)
    monkeypatch.setattr(run_transcript, "_HELD", Bounds(entries=2, weight=100))
    assert [craze("logs", session, *flags) for flags in ((), ("--json",))] == whole
    feed, longest = TranscriptFeed(read_fleet().find(session), cuts_replies=True), 0
    while (changes := trio.run(feed.changes)) or feed.is_behind:
        longest = max([longest, *(len(change.entry.text) for change in changes)])
    assert longest < 200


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
    plain, as_json = (TranscriptPrinter("shop-1", "", json=json) for json in (False, True))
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

"""What `craze search` finds, and that its index follows the journals."""

import argparse
import inspect
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import trio
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from craze.cli.output import progress_bar
from craze.errors import Failure
from craze.fleet import purge
from craze.fleet.doctor.storage import check_search
from craze.fleet.search import indexer
from craze.fleet.search.hits import SNIPPET_CHARS, Match, position_of, snippet_of
from craze.fleet.search.index import SEARCH, lock_index
from craze.fleet.search.passages import folded
from craze.fleet.search.query import Query, search, search_blocking
from craze.store.runs import journal_root
from craze.store.session_metadata import METADATA, save_parent_and_labels
from protocol.control import events as ev
from protocol.control.asks import Plan
from protocol.control.snapshot import Entry
from protocol.control.tools import Diff, Output, Tool
from tests.cli.hosts import listed
from tests.fleet.journals import NOON, WrittenRun, replay
from tests.support.repository import git, repository

DAY = 86400


def found(text, **filters):
    return search_blocking(Query(text, **filters), lambda *_: None).results


def test_a_hit_is_three_lines(craze):
    run = WrittenRun("abcd-175bfe79").saved("Fix the cache")
    run.turn("why?", "I got Permis", "sion \x1b[31mde", "nied\nopening it")
    assert craze("search", "permission", "DENIED") == (
        "Fix the cache (175bfe79)  cursor/assistant  shop  2026-07-29T12:00:02Z\n"
        "  I got [Permission denied] opening it\n"
        f"  locator: s:abcd-175bfe79:r:{run.incarnation}:e:2.0\n"
    )
    (hit,) = craze.json("search", "denied opening")["results"]
    assert (hit["matches"], hit["agent_session_id"]) == (
        [{"start": 17, "end": 31}],
        "own-abcd-175bfe79",
    )
    assert (craze("search", "absent"), craze.stderr) == ("", "craze search: no matches\n")


@pytest.mark.parametrize(
    ("said", "query", "matched"),
    [
        ("Große Straße hier", "STRASSE", "Straße"),
        ("ΟΔΥΣΣΕΥΣ", "οδυσσευς", "ΟΔΥΣΣΕΥΣ"),
        ("Ошибка сети", "ОШИБКА", "Ошибка"),
        ("İstanbul ışık", "istanbul IŞIK", "İstanbul ışık"),
        ("cafe\u0301 noir", "CAFÉ", "café"),
        ("東京都の天気", "京都の", "京都の"),
        ("東京都の天気", "天気", "天気"),
        ("😀 ok", "😀", "😀"),
        ('say "a" OR b* NEAR(c)', '"a" or b* near(', '"a" OR b* NEAR('),
        ("100%_done", "%_", "%_"),
        ("a --force push", "--force", "--force"),
        ("100 done", "%", None),
        ("abc bcd", "abcd", None),
    ],
)
def test_it_is_literal_and_case_blind_in_any_script(said, query, matched):
    WrittenRun().turn(said)
    spans = [hit.snippet[m.start : m.end] for hit in found(query) for m in hit.matches]
    assert spans == ([matched] if matched else [])


def test_kinds_and_what_is_left_out(craze):
    tool = Tool("c1", title="Run word", status="in_progress")
    done = Tool("c1", title="Run word", status="completed", output=Output(stdout="word out"))
    WrittenRun().turn(
        "word asked",
        ev.ThoughtEvent("word thought"),
        ev.ToolEvent(tool),
        ev.ToolEvent(done),
        ev.ToolEvent(Tool("c2", diffs=(Diff("a.py", "", "word = 1"),))),
        ev.TextEvent("word from a child", agent="child 1"),
        ev.PlanEvent(Plan("p", plan="word planned", auto=False)),
        ev.ErrorEvent(ev.Err("word failed")),
    )
    assert [(hit.kind, hit.snippet, hit.subagent) for hit in reversed(found("word"))] == [
        ("user", "word asked", ""),
        ("tool", "Run word word out", ""),
        ("tool", "a.py word = 1", ""),
        ("assistant", "word from a child", "child 1"),
        ("assistant", "word planned", ""),
        ("context", "word failed", ""),
    ]
    kinds = "--kind", "user,context", "--kind", "USER"
    assert craze.snippets("word", *kinds) == ["word failed", "word asked"]
    assert craze("logs", found("from a child")[0].locator) == "agent  word from a child\n"


def test_replayed_history_is_found_once_even_without_its_first_journal():
    first = WrittenRun("one").turn("the question", "the answer")
    again = replay(ev.UserEvent("the question"), ev.TextEvent("the answer"))
    second = WrittenRun("one", at=NOON + DAY).add(*again).turn("the sequel")
    third = WrittenRun("one", at=NOON + 2 * DAY).add(*again)
    assert [hit.snippet for hit in found("the ")] == ["the sequel", "the answer", "the question"]
    assert first.incarnation in found("the answer")[0].locator
    first.path.unlink()
    (hit,) = found("the answer")
    assert (second.incarnation in hit.locator, third.incarnation in hit.locator) == (True, False)
    assert found("restored") == ()


def test_a_replay_is_found_once_though_the_clock_was_set_back():
    first = WrittenRun("one").turn("the question")
    WrittenRun("one").add(*replay(ev.UserEvent("the question")))
    first.path.rename(first.path.with_name(f"2999{first.path.name[4:]}"))
    (hit,) = found("the question")
    assert first.incarnation in hit.locator


def test_the_index_is_near_the_size_of_its_text_and_replaces_an_earlier_releases():
    run = WrittenRun("one").turn("the question", "the answer")
    text = Path(inspect.__file__).read_text() + Path(argparse.__file__).read_text()
    for start in range(0, len(text), 4000):
        run.turn("next", text[start : start + 4000])
    shutil.copyfile(Path(__file__).with_name("samples") / "search-2.db", SEARCH.path)
    assert found("the answer")[-1].snippet == "the answer"
    assert found("answer the") == ()
    assert SEARCH.path.stat().st_size < 1.6 * len(text)


EVENTS = st.sampled_from(
    [
        ev.TextEvent("ab"),
        ev.TextEvent("cab"),
        ev.TextEvent("abc", agent="child"),
        ev.ThoughtEvent("abc"),
        ev.ToolEvent(Tool("1", title="abc")),
        ev.ToolEvent(Tool("1", title="abc", content_text="done")),
        ev.TurnEvent(ev.Turn("t", "started", "abc?")),
        ev.DoneEvent(),
    ]
)


@settings(max_examples=20, suppress_health_check=list(HealthCheck))
@given(st.lists(st.lists(EVENTS, min_size=1, max_size=4), min_size=2, max_size=5))
def test_an_index_that_grew_equals_one_that_is_rebuilt(monkeypatch, batches):
    monkeypatch.setattr(indexer, "BATCH_BYTES", 400)
    shutil.rmtree(journal_root(), ignore_errors=True)
    run = WrittenRun()
    for batch in batches:
        run.add(*batch)
        grown = found("abc")
    SEARCH.discard()
    monkeypatch.setattr(indexer, "BATCH_BYTES", 2**20)
    assert grown == found("abc")


def test_a_torn_damaged_newer_or_edited_journal_costs_the_others_nothing(craze):
    sound, torn, damaged, newer = (WrittenRun().turn(f"word {n}") for n in range(4))
    last = WrittenRun().add(ev.UserEvent("word 4", True)).path.read_bytes().splitlines(True)[-1]
    last = last.replace(b"word 4", b"word 5").replace(b'"seq":1', b'"seq":9')
    torn.path.write_bytes(torn.path.read_bytes() + last[:50])
    damaged.path.write_bytes(damaged.path.read_bytes() + b"\0\0\0\n")
    newer.path.write_bytes(newer.path.read_bytes().replace(b'"format":1', b'"format":2'))
    page = craze.json("search", "word")
    assert sorted(hit["snippet"] for hit in page["results"]) == [f"word {n}" for n in (0, 1, 2, 4)]
    assert ["newer craze" in page["problems"][0], "damaged" in page["problems"][1]] == [True, True]

    torn.path.write_bytes(torn.path.read_bytes() + last[50:])
    sound.path.write_bytes(sound.path.read_bytes().replace(b"word 0", b"***"))
    assert sorted(craze.snippets("word")) == [f"word {n}" for n in (1, 2, 4, 5)]


def test_a_damaged_index_is_rebuilt_and_doctor_can_remove_it(craze):
    WrittenRun().turn("word")
    assert craze.snippets("word") == ["word"]
    assert trio.run(check_search).findings == ()
    SEARCH.path.write_bytes(b"no database" * 100)
    assert craze.snippets("word") == ["word"]
    SEARCH.path.write_bytes(b"no database" * 100)
    (finding,) = trio.run(check_search).findings
    trio.run(finding.repair)
    assert not SEARCH.path.exists()


def test_damage_to_another_store_spares_the_index(craze):
    WrittenRun().turn("word")
    craze("search", "word")
    kept = SEARCH.path.with_name("kept")
    kept.hardlink_to(SEARCH.path)
    METADATA.path.write_bytes(b"no database" * 100)
    assert "identities.db is damaged" in craze.refusal("search", "word")
    assert kept.samefile(SEARCH.path)


async def test_a_folder_that_cannot_be_listed_is_a_failure_and_no_crash():
    journal_root().parent.mkdir()
    journal_root().touch()
    with pytest.raises(Failure, match="journal: not a directory"):
        await search(Query("word"))


def test_a_purge_rewrites_the_index_only_if_there_is_a_trace(craze, monkeypatch):
    monkeypatch.setattr(purge, "_QUICK_INDEX_BYTES", 0)
    lost = WrittenRun("lost").turn("zqxjkv").saved()
    craze("search", "zqxjkv")
    WrittenRun("late").turn("after the last search")
    craze("purge", "late")
    assert craze.stderr == ""
    lost.path.unlink()
    assert craze.snippets("zqxjkv") == []
    craze("purge", "lost")
    assert "rewriting the search index" in craze.stderr
    assert b"qxj" not in SEARCH.path.read_bytes()


def test_filters(craze, tmp_path):
    shop = repository(tmp_path / "shop", {"a": "a"})
    git(shop, "worktree", "add", "-q", tmp_path / "side")
    WrittenRun("lead", cwd=shop).turn("word lead")
    WrittenRun("child", cwd=tmp_path / "side", provider="grok", at=NOON + DAY).turn("word child")
    WrittenRun("other", at=NOON + 2 * DAY, cwd="/srv/workshop").turn("word other")
    WrittenRun("gone", at=NOON + 3 * DAY, cwd="/srv/gone").turn("word gone")
    save_parent_and_labels("child", "lead", ())
    craze("delete", "gone")
    with listed(craze_session_id="other", provider="cursor", workspace="/srv/workshop"):
        for flags, names in {
            "": "other child lead",
            "--deleted": "gone other child lead",
            "--session lead": "lead",
            "--session lead --children": "child lead",
            "--repo shop": "child lead",
            f"--repo {tmp_path}/side": "child lead",
            "--agent GROK": "child",
            "--agent nobody": "",
            "--state active": "other",
            "--state stopped": "child lead",
            "--since 2026-07-30": "other child",
            "--until 2026-07-30": "child lead",
            "--since 2026-07-30T14:00:01+02:00 --until 2026-07-30t12:00:01z": "child",
        }.items():
            for query in "word", "wo":
                assert craze.snippets(query, *flags.split()) == [f"word {n}" for n in names.split()]


def test_pages_neither_repeat_nor_skip_while_sessions_go_on(craze):
    runs = [WrittenRun(step=0) for _ in range(2)]
    for number in range(7):
        runs[number % 2].turn(f"word {number}")
    seen, cursor = [], ""
    while cursor is not None:
        page = craze.json("search", "word", "--limit", 3, f"--cursor={cursor}")
        seen += [hit["snippet"] for hit in page["results"]]
        cursor = page.get("next_cursor")
        assert page["truncated"] == bool(cursor)
        WrittenRun(at=NOON + DAY).turn("word from later")
    assert sorted(seen) == [f"word {number}" for number in range(7)]


@pytest.mark.parametrize(
    ("words", "line"),
    [
        ([], "a query is 1 to 1,000 visible characters"),
        (["x" * 1001], "a query is 1 to 1,000 visible characters"),
        (["x", "--children"], "--children needs --session"),
        (["x", "--limit=-1"], "--limit must not be negative"),
        (["x", "--kind", "thought"], "--kind must be user, assistant, tool or context"),
        (["x", "--cursor", "9" * 30], "that is no cursor of a search"),
        (["x", "--since", "May"], "--since must be a date such as 2026-07-29, or an RFC 3339 time"),
        (["x", "--since", "2026-02-02", "--until", "2026-02-01"], "--since is later than --until"),
        (["x", "--session", "nobody"], "no session nobody"),
    ],
)
def test_refusals(craze, words, line):
    assert craze.refusal("search", *words) == line


def test_searches_that_race_index_each_entry_once():
    for number in range(6):
        WrittenRun().turn(f"word {number}")
    with ThreadPoolExecutor(4) as pool:
        assert [len(hits) for hits in pool.map(found, ["word"] * 4)] == [6] * 4


async def test_a_cancelled_build_keeps_what_it_did(monkeypatch):
    monkeypatch.setattr(indexer, "BATCH_BYTES", 1)
    for _ in range(3):
        WrittenRun().turn("word")
    reports = []
    with trio.CancelScope() as scope:
        await search(Query("word"), lambda *at: (reports.append(at), at[0] and scope.cancel()))
    whole, reports[:] = reports[0][1], []
    page = await search(Query("word"), lambda *at: reports.append(at))
    assert (scope.cancelled_caught, len(page.results)) == (True, 3)
    assert reports[0][1] < whole


async def test_waiting_for_another_build_can_be_cancelled():
    with lock_index(), trio.move_on_after(0.01) as scope:
        await search(Query("word"))
    assert scope.cancelled_caught


def test_a_long_build_says_so(craze, monkeypatch):
    monkeypatch.setattr(progress_bar, "DELAY_SECONDS", 0)
    WrittenRun().turn("word")
    craze("search", "word")
    assert craze.stderr == "craze search: indexing 0 MB\n"
    assert progress_bar.bar(125_000_000, 500_000_000) == "█" * 6 + "░" * 18 + "  25% of 500 MB"


@given(st.text("aßİS ﬁ", max_size=400), st.text("asif", min_size=1, max_size=3))
def test_a_snippet_is_bounded_and_its_ranges_hold_the_query(text, needle):
    snippet, matches = snippet_of(text, needle)
    assert len(snippet) <= SNIPPET_CHARS
    assert bool(matches) == (needle in folded(text))
    whole = [m for m in matches if m.end < SNIPPET_CHARS - 2]
    assert all(needle in folded(snippet[m.start : m.end]) for m in whole)


def test_a_long_text_is_cut_around_its_first_match():
    snippet, matches = snippet_of("a" * 500 + "word" + "b" * 500, "word")
    assert (snippet[0], snippet[-1], matches) == ("…", "…", (Match(41, 45),))


def test_a_hit_is_placed_by_its_id_and_after_a_load_by_its_text():
    run = WrittenRun().turn("the\nword").turn("the\nword")
    _, first = found("word")
    entries = [Entry("1.0", "user", "the\nword"), Entry("4.0", "user", "the\nword")]
    assert position_of(first, entries, run.incarnation) == 0
    reloaded = [Entry("1.0", "note", "x"), Entry("2.0", "user", "the\nword"), Entry("3.0", "user")]
    assert position_of(first, reloaded, "a later run") == 1
    assert position_of(first, reloaded[:1], "a later run") is None

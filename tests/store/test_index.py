import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import replace

import psutil
import pytest

from craze.store import index
from craze.store.index import (
    ensure_craze_id,
    read_index,
    record_session,
    rows_mentioning,
    saved_row,
)
from craze.store.index_file import set_aside_notice
from craze.store.journal_lines import DiagNote, PromptNote, SessionNote
from craze.store.paths import SCRATCH, cache_dir
from craze.store.runs import journals_of
from craze.store.session_metadata import mark_deleted
from craze.system.locks import try_lock
from protocol.control.events import MetaEvent
from protocol.control.launch import LaunchSpec
from protocol.control.rights import Rights, rights_of
from protocol.control.settings import Delta
from tests.fleet.journals import WrittenRun

BARE = {"sessionId": "a", "provider": "grok", "cwd": "/w", "updatedAt": "2026-01-01T00:00:00Z"}


@pytest.fixture
def path(craze_home):
    return craze_home / "sessions.jsonl"


def line(**members):
    return json.dumps(BARE | members, ensure_ascii=False) + "\n"


def record(session_id="a", **more):
    return record_session(provider="grok", session_id=session_id, cwd="/w", **more)


def test_the_sample_opens_and_survives_a_write(path, samples):
    path.write_bytes(original := (samples / "sessions-1.jsonl").read_bytes())
    new, job, old = read_index()
    assert (new.title, new.pinned, new.incarnation[-8:]) == ("名前", True, "cccc4444")
    assert new.saved_launch == LaunchSpec(
        provider="demo",
        model="small",
        effort="high",
        fast=False,
        mode="ask",
        permission_mode="prompt",
        profile="standard",
        plugin_dirs=("/srv/plugins",),
    )
    assert job.saved_launch == LaunchSpec(
        provider="grok", model="large", mode="plan", permission_mode="prompt", unattended=True
    )
    assert (old.id, old.saved_launch) == ("cursor:old-1", LaunchSpec(provider="cursor"))
    record()
    assert path.read_bytes().startswith(original)


def test_a_first_row(home):
    assert read_index() == []
    written = record(craze_id="c", title="hi", now=0.25)
    assert read_index() == [written]
    assert json.loads((home / ".craze/sessions.jsonl").read_text()) == BARE | {
        "title": "hi",
        "pinned": False,
        "crazeId": "c",
        "createdAt": "1970-01-01T00:00:00.25Z",
        "updatedAt": "1970-01-01T00:00:00.25Z",
    }


@pytest.mark.parametrize("session_id", ["a", "renamed-by-a-load"])
def test_what_a_later_release_saved_is_kept(path, session_id):
    path.write_text(line(crazeId="c", big=2**80 + 1, launch={"model": "m", "cage": {"on": True}}))
    record(session_id, craze_id="c", launch=LaunchSpec(effort="low"))
    written = json.loads(path.read_text().splitlines()[-1])
    assert (written["big"], written["launch"]) == (
        2**80 + 1,
        {"effort": "low", "cage": {"on": True}},
    )


def test_a_hand_edited_file_reads(path):
    text = line(title="first") + "\n  \n" + line(title="the\u2028\x1b[1mlast", createdAt=5).strip()
    path.write_text(text, "utf-8-sig", newline="\r\n")
    assert [(row.title, row.created_at) for row in read_index()] == [("the last", "")]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"sessionId":', "not valid JSON"),
        ("[]", "the value must be an object"),
        (line(cwd=None), "cwd is missing"),
        (line(provider=""), "sessionId, provider and cwd must not be empty"),
        (line(updatedAt="yesterday"), "updatedAt is not a time"),
    ],
)
@pytest.mark.parametrize("first", [read_index, lambda: record("b")])
def test_a_bad_line_is_set_aside_and_named(path, bad, cause, first):
    path.write_text(line() + bad)
    first()
    record("b")
    assert [row.session_id for row in read_index()] == ["b", "a"]
    assert f"(sessions.jsonl:2: {cause}) is kept in" in set_aside_notice()
    assert bad.strip() in path.with_suffix(".bad").read_text()
    assert all(json.loads(each)["cwd"] for each in path.read_text().splitlines())


def many(count):
    return "".join(line(sessionId=f"own-{n}.", crazeId=f"old-{n}.") for n in range(count))


def test_no_row_is_dropped_and_a_save_reads_only_the_end(path):
    path.write_text(many(2000))
    record(craze_id="first")
    before, inode = bytes_read(), path.stat().st_ino
    record("b", craze_id="second", is_new=True)
    record(craze_id="first", title="named")
    assert (bytes_read() - before < 30_000 < path.stat().st_size, path.stat().st_ino) == (
        True,
        inode,
    )
    assert [row.id for row in read_index()[:2]] == ["first", "second"]
    assert len(read_index()) == 2002


def bytes_read():
    counters = getattr(psutil.Process(), "io_counters", None) or pytest.skip("only Linux counts")
    return counters().read_chars


def test_replaced_lines_do_not_pile_up(path):
    path.write_text(many(8))
    for number in range(30):
        record(craze_id="c", title=f"title {number}", title_source="user")
        assert len(path.read_text().splitlines()) < 14
    assert saved_row("c").title == "title 29"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lookups_follow_an_edit_by_hand(path, encoding):
    record(craze_id="c", title="before")
    edited = json.dumps(BARE | {"crazeId": "c", "title": 'né "après"'})
    path.write_text(many(9) + line(crazeId="c", title="before") + edited, encoding, newline="\r\n")
    with try_lock(path.with_suffix(".jsonl.lock")) if encoding == "utf-8" else nullcontext():
        assert [row.id for row in rows_mentioning('né "après"')] == ["c"]
    assert not any(row.is_called("before") for row in rows_mentioning("before"))
    assert record(craze_id="c").title == 'né "après"'


class Killed(BaseException):
    pass


@pytest.mark.parametrize("calls", range(8))
@pytest.mark.parametrize("is_upgrade", [True, False])
def test_a_writer_killed_at_any_step_loses_nothing(path, monkeypatch, calls, is_upgrade):
    """Its steps set a bad line aside, compact, bring a lost session back, and append."""
    if not is_upgrade:
        record(craze_id="c")
    lost, left = hosted_run(), iter(range(calls))
    path.write_text(many(3) + many(3) + "{bad\n")

    def dying(call, last=lambda *_: None):
        def step(*arguments):
            if next(left, None) is None:
                last(*arguments)
                raise Killed
            return call(*arguments)

        return step

    with monkeypatch.context() as patch, suppress(Killed):
        write = os.write
        patch.setattr(os, "write", dying(write, lambda file, data: write(file, data[:40])))
        patch.setattr(os, "replace", dying(os.replace))
        record(craze_id="c")
    record(craze_id="c")
    assert {row.id for row in read_index()} == {"old-0.", "old-1.", "old-2.", "c", lost.session_id}
    assert path.with_suffix(".bad").read_text().count("{bad") == 1


def hosted_run(*, stopped=True, **header):
    run = WrittenRun(**header)
    run.note(SessionNote(provider_session_id="own"), PromptNote(attempt=1, text="the task"))
    return run.note(DiagNote(kind="host_stop")) if stopped else run


def test_sessions_that_the_first_release_dropped_come_back(path):
    dropped, deleted, _one_shot = hosted_run(), hosted_run(), hosted_run(stopped=False)
    dropped.add(MetaEvent(Delta(title="mine", mode="plan", model="large")))
    mark_deleted(deleted.session_id, "2026-01-01T00:00:00Z", [])
    for _ in range(2):  # The second time, a host of that release was still running.
        path.write_text(many(500))
        (row,) = [row for row in read_index() if not row.id.startswith("old-")]
        assert (row.id, row.session_id, row.cwd) == (dropped.session_id, "own", "/srv/shop")
        assert (row.title, row.pinned, row.incarnation) == ("mine", True, dropped.incarnation)
        assert row.launch == LaunchSpec(
            provider="cursor", model="large", mode="plan", profile="read-only", unattended=True
        )


def test_a_lost_session_comes_back_with_no_more_rights_than_it_may_have_had():
    cache_dir(SCRATCH)  # Some sandbox has run here.
    confined = LaunchSpec(sandbox=True, allowed_hosts=(), hidden_paths=("/x",), worktree="w")
    launches = (None, LaunchSpec(permission_mode="bypass"), confined)
    runs = [hosted_run(launch=each, interactive=True) for each in launches]
    untold, free, kept = (saved_row(run.session_id) for run in runs)
    assert rights_of(untold.launch) == Rights(level="read-only", sandbox=True)
    assert rights_of(free.launch) == Rights(level="read-only")
    assert kept.launch == replace(confined, provider="cursor", profile="read-only")
    assert kept.worktree == "w"


def test_lost_sessions_are_sought_again_if_the_deleted_ones_could_not_be_read(craze_home):
    lost = hosted_run()
    (unreadable := craze_home / "identities.db").mkdir()
    record(craze_id="c")
    assert saved_row(lost.session_id) is None
    unreadable.rmdir()
    assert saved_row(lost.session_id)


def test_a_large_folder_remembers_whose_journals_it_has():
    first, *_ = [WrittenRun().turn("hi", "x" * 9000) for _ in range(40)]
    assert journals_of(first.cwd, first.session_id) == [first.path]
    second, before = WrittenRun(first.session_id), bytes_read()
    assert journals_of(first.cwd, first.session_id) == [first.path, second.path]
    assert bytes_read() - before < 20_000
    first.path.unlink()
    assert journals_of(first.cwd, first.session_id) == [second.path]


def test_a_row_that_would_break_the_file_is_not_written():
    with pytest.raises(index.UnwritableIndex, match="no id"):
        record("")
    assert read_index() == []


def test_parallel_writers_lose_nothing():
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: record(name, lock_seconds=60), "abcdefgh"))
    assert sorted(row.session_id for row in read_index()) == list("abcdefgh")


def test_loaders_of_an_old_row_agree_on_its_id(path):
    path.write_text(line())
    (old,) = read_index()
    first, second = ensure_craze_id(old), ensure_craze_id(old)
    assert first.craze_id
    assert [first] == [second] == read_index()
    assert first.updated_at == old.updated_at


def test_an_id_cannot_be_given_in_a_busy_or_changed_index(path):
    path.write_text(line())
    (old,) = read_index()
    with try_lock(path.with_suffix(".jsonl.lock")), pytest.raises(index.IndexBusy):
        ensure_craze_id(old, lock_seconds=0)
    path.unlink()
    with pytest.raises(index.IndexChanged):
        ensure_craze_id(old)

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from craze.store import index
from craze.store.index import ensure_craze_id, read_index, record_session
from craze.system.locks import try_lock
from protocol.control.launch import LaunchSpec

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
def test_a_bad_line_is_named_and_the_file_left_alone(path, bad, cause):
    path.write_text(line() + bad)
    for operation in (read_index, record):
        with pytest.raises(index.UnreadableIndex) as caught:
            operation()
        assert str(caught.value).endswith(f"{path}:2: {cause}")
    assert path.read_text() == line() + bad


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

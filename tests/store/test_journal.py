import errno
import json
import os
from contextlib import closing
from types import SimpleNamespace

import pytest

from craze.store import journal as writer
from craze.store.journal import Journal
from craze.store.journal_lines import (
    DiagNote,
    JournalHeader,
    PromptEndNote,
    PromptNote,
    SessionNote,
)
from craze.store.journal_reader import UnreadableJournal, read_journal, unrun_prompts
from protocol.json_text import dumps
from tests.support.descriptors import no_descriptors

HEADER = JournalHeader(incarnation="run-1", provider="demo", cwd="/srv/app")
ANY_SIZE = 2**30


def event(seq, kind="text", **members):
    body = dumps({"type": kind, **members})
    return SimpleNamespace(seq=seq, at="2026-01-01T00:00:00Z", type=kind, body=body, size=len(body))


@pytest.fixture
def errors():
    return []


@pytest.fixture
def journal(errors):
    with closing(Journal(HEADER, errors.append)) as opened:
        yield opened


def test_the_sample_opens(samples):
    header, diag, session, prompt, text, huge, _, end = read_journal(samples / "journal-1.jsonl")
    assert (header.provider, header.force, header.system) == ("demo", False, "linux")
    assert (diag.kind, session.loaded_from, prompt.text) == ("craze_session", "new-3", "hello")
    assert (text.seq, text.event["text"], huge.omitted.bytes) == (1, "こんにちは", 9000000)
    assert (end.stop_reason, end.ts) == ("end_turn", "2026-01-07T10:00:05Z")


def test_lines_reach_a_private_file_at_once(journal, home, samples):
    journal.write_note(SessionNote(provider_session_id="s"))
    journal.write_note(PromptNote(attempt=1, text="hi"))
    journal.write_events([event(1, text="ho")])
    journal.write_note(PromptEndNote(attempt=1, duration_ms=0))
    journal.write_note(DiagNote(kind="closing"))
    lines = [json.loads(line) for line in journal.path.read_bytes().splitlines()]
    released = json.loads((samples / "journal-1.jsonl").read_bytes().splitlines()[0])
    assert list(lines[0]) == list(released)
    assert {tuple(line)[:2] for line in lines} == {("ts", "type")}
    assert (lines[3]["event"], lines[5]["fields"]) == ({"type": "text", "text": "ho"}, {})
    assert journal.path.parent == home / ".craze/journal/--srv-app--"
    assert journal.path.stat().st_mode & 0o777 == 0o600


def test_a_run_with_nothing_to_say_or_with_journaling_off_leaves_nothing(journal, errors, home):
    journal.write_note(DiagNote(kind="closing"))
    off = Journal(HEADER, errors.append, enabled=False)
    off.write_events([event(1)])
    for each in (journal, off):
        each.sync()
        each.close()
        with pytest.raises(writer.NoJournal):
            each.read_events(0, 1, ANY_SIZE)
    assert (list(home.iterdir()), errors) == ([], [])


def test_any_range_replays_byte_for_byte(journal):
    events = [event(seq, text='é\n,"event":' * 500, event=seq) for seq in range(1, 61)]
    for start in range(0, 60, 4):
        journal.write_events(events[start : start + 4])
        journal.write_note(DiagNote(kind="x", fields={"type": "event", "seq": 1}))
    for after in range(61):
        expected = [(each.seq, each.body) for each in events[after : after + 7]]
        assert journal.read_events(after, min(after + 7, 60), ANY_SIZE) == expected


def test_a_replay_is_whole_or_refused(journal):
    oversized = event(3)
    oversized.body = None
    journal.write_events([event(1), event(2), oversized, event(5)])
    assert len(journal.read_events(0, 2, 2 * event(1).size)) == 2
    for arguments, error in [
        ((0, 2, 2 * event(1).size - 1), writer.ReplayTooLarge),
        ((0, 3, ANY_SIZE), writer.EventOmitted),
        ((3, 5, ANY_SIZE), writer.JournalGap),
        ((4, 6, ANY_SIZE), writer.JournalGap),
    ]:
        with pytest.raises(error):
            journal.read_events(*arguments)
    journal.path.unlink()
    with pytest.raises(writer.NoJournal):
        journal.read_events(0, 1, ANY_SIZE)


def test_a_full_disk_is_reported_once_and_costs_nothing_already_written(journal, errors):
    real_write = os.write

    def nearly_full(descriptor, data):
        if not data.startswith(b'{"ts"'):
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_write(descriptor, data[:-20])

    journal.write_events([event(1)])
    with pytest.MonkeyPatch.context() as disk:
        disk.setattr(os, "write", nearly_full)
        journal.write_events([event(2)])
    journal.write_events([event(3)])
    journal.close()
    assert errors == [
        f"journal off: cannot write ~/.craze/journal/--srv-app--/{journal.path.name}: "
        "no space left on device"
    ]
    assert b'"seq":2' in journal.path.read_bytes()
    assert [line.seq for line in list(read_journal(journal.path))[1:]] == [1]
    assert journal.read_events(0, 1, ANY_SIZE) == [(1, event(1).body)]
    with pytest.raises(writer.JournalGap):
        journal.read_events(0, 2, ANY_SIZE)


def test_a_failed_sync_is_reported_by_the_next_write(journal, errors):
    journal.write_events([event(1)])
    journal.path.unlink()
    journal.sync()
    assert errors == []
    journal.write_events([event(2)])
    assert len(errors) == 1


def test_a_sync_with_no_descriptor_to_spare_does_not_end_the_journal(journal, errors):
    journal.write_events([event(1)])
    with no_descriptors():
        journal.sync()
    journal.write_events([event(2)])
    assert (len(journal.read_events(0, 2, ANY_SIZE)), errors) == (2, [])


def test_a_long_note_is_cut_and_says_so(journal):
    journal.write_note(DiagNote(kind="agent_stderr", fields={"text": "🙂" * 20_000}))
    _, note = read_journal(journal.path)
    assert (note.truncated, note.fields["text"]) == (True, "🙂" * 16_383 + "…")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"format":1', b'"format":2', "by a newer craze"),
        (b'"seq":1,', b"\0", ":5: not valid JSON"),
    ],
)
def test_a_newer_or_damaged_journal_is_refused(tmp_path, samples, old, new, cause):
    path = tmp_path / "journal"
    path.write_bytes((samples / "journal-1.jsonl").read_bytes().replace(old, new))
    with pytest.raises(UnreadableJournal, match=cause):
        list(read_journal(path))


def test_an_unknown_kind_of_line_is_passed_on(journal):
    journal.write_events([event(1)])
    with journal.path.open("ab") as file:
        file.write(b'{"ts":"2026-01-01T00:00:00Z","type":"gap","droppedEvents":2}\n')
    assert list(read_journal(journal.path))[-1].members == {"type": "gap", "droppedEvents": 2}


def test_prompts_left_in_the_queue_are_found_in_order(journal):
    changes = [
        ("queued", "q-1", "ran", 0),
        ("queued", "q-2", "withdrawn", 1),
        ("queued", "q-3", "draft", 2),
        ("queued", "q-4", "last", 3),
        ("sent", "q-1", "ran", 0),
        ("removed", "q-2", "withdrawn", 0),
        ("edited", "q-3", "final", 0),
        ("queued", "q-5", "urgent", 0),
    ]
    for seq, (change, row, text, at) in enumerate(changes, 1):
        queue = {"id": row, "text": text}
        journal.write_events([event(seq, "queue", queue=queue, queueChange=change, queuePos=at)])
    journal.write_events([event(9, "tool", queueChange="only looks like one")])
    assert unrun_prompts("/srv/app", "run-1") == ["urgent", "final", "last"]
    assert unrun_prompts("/srv/app", "*") == unrun_prompts("/elsewhere", "run-1") == []

"""A session lasts until it is purged, answers to its name, and then leaves no trace."""

import json
import time

import pytest
import trio

from craze.fleet.purge import deleted_for, purge_sessions
from craze.fleet.sessions import read_fleet
from craze.host.index_row import RequestRefused, row_for
from craze.llm.models.files import native_dir
from craze.store.attachments import save_attachment
from craze.store.host_logs import log_path, record_log_owner
from craze.store.index import read_index, record_session, remove_sessions
from craze.store.journal_lines import SessionNote
from craze.store.message_rules import MessageDraft, Sender, inbox_of
from craze.store.messages import deliver, publish, read_stream
from craze.store.paths import config_path, index_path
from craze.store.prompt_history import add_to_history, read_history
from craze.store.session_metadata import mark_deleted, save_parent_and_labels
from craze.system.ids import uuid7
from craze.workspace.worktrees.creation import create_worktree
from protocol.control.launch import LaunchSpec
from protocol.control.spawn import HostRequest
from protocol.times import format_time
from tests.fleet.journals import WrittenRun
from tests.support.repository import git, repository, write
from tests.support.stored_files import files_with

MARKER = "zqxjkv"


def holding(folder, text=MARKER):
    return [str(path.relative_to(folder)) for path in files_with(text, folder)]


def saved_ids():
    return {row.id for row in read_index()}


def test_a_title_or_a_worktree_names_a_session_if_no_other_has_it(craze):
    for session, title in {
        "s-1": "Fix the cart",
        "s-2": "twin",
        "s-3": "twin",
        "0000beef": "",
        "s-5": "beef",
        "s-6": "0000beef",
    }.items():
        WrittenRun(session).turn("hi").saved(title, launch=LaunchSpec(worktree=f"tree-{session}"))
    for name, session in {"Fix the cart": "s-1", "tree-s-2": "s-2", "0000beef": "0000beef"}.items():
        assert craze.json("info", name)["id"] == session
    assert "craze send s-1 " in craze.refusal("cancel", "Fix the cart")
    for command in "info", "cancel", "diff", "purge":
        assert craze.refusal(command, "twin").startswith("2 sessions match twin: ")
        assert craze.refusal(command, "beef").startswith("2 sessions match beef: ")
        assert craze.refusal(command, "my pass/word") == "no session with that title"
    craze("delete", "s-2")
    assert craze.json("info", "twin")["id"] == "s-3"
    assert craze.refusal("purge", "twin").startswith("2 sessions match")
    assert craze("restore", "twin") == "restored s-2 (twin)\n"


def test_several_are_taken_as_far_as_they_can_be(craze, capfd):
    for session, parent, label in [
        ("a", "", "x"),
        ("b", "", "x"),
        ("kid", "b", "y"),
        ("c", "", "X"),
    ]:
        WrittenRun(session).turn("hi").saved()
        save_parent_and_labels(session, parent, [label])
    assert craze.refusal("delete", "--label", "x").startswith("session b has children")
    assert (capfd.readouterr().out, saved_ids()) == ("deleted a\ndeleted c\n", {"b", "kid"})
    assert craze.refusal("purge", "nobody", "kid", "none") == "no session none"
    assert capfd.readouterr() == ("purged kid: 1 journal\n", "craze purge: no session nobody\n")
    assert craze("purge", "--label", "x", "--deleted").count("purged") == 2
    assert saved_ids() == {"b"}


def test_a_purge_erases_what_the_session_left_in_shared_files(craze, home):
    pasted, image = (
        save_attachment(MARKER.encode(), ".txt"),
        save_attachment(MARKER.encode() * 2, ".png"),
    )
    shared = save_attachment(b"both pasted this", ".txt")
    named, unnamed, kept = (f"tool-output/tool_{uuid7()}{end}" for end in ("", "_gone", ""))
    write(native_dir(), {named: MARKER, unnamed: MARKER, kept: "another's"})
    run = WrittenRun("gone").note(SessionNote(provider_session_id="own")).saved(MARKER)
    run.turn(f"{MARKER} [Pasted text: {pasted}] {shared}", f"All of it is in /n/{named}")
    run.turn(f"{MARKER} [Image #1] with [craze:redacted-credential]")
    WrittenRun("stays").turn(f"[Pasted text: {shared}]").saved()
    add_to_history(f"{MARKER} [Image #1: {image}] with sk-a-key")
    add_to_history(f"a draft {MARKER}", "gone")
    add_to_history("of the other", "stays")
    add_to_history("of none")
    for host, session in ("a" * 12, "gone"), ("b" * 12, "stays"), ("c" * 12, ""):
        log_path(host).write_text("fine" if session == "stays" else MARKER)
        if session:
            record_log_owner(host, session)
    for send in lambda draft: deliver("stays", draft), lambda draft: publish("news", draft):
        send(MessageDraft(Sender("gone", MARKER), MARKER))
        send(MessageDraft(Sender("user", "user"), "from a person"))
    with index_path().open("a") as index:
        index.write(f'{{"crazeId": "gone", "title": "{MARKER}\n')

    craze("purge", "gone")
    assert holding(home) == []
    assert (read_history(), shared.exists()) == (["of none", "of the other"], True)
    assert ((native_dir() / kept).exists(), log_path("b" * 12).exists()) == (True, True)
    assert [each.body for each in read_stream(inbox_of("stays"), after=0)] == ["from a person"]


@pytest.fixture
def worktree(tmp_path):
    root = repository(tmp_path / "shop", {".gitignore": "out/\n.env\n__pycache__\n.cache\n"})
    setup = "mkdir out; echo built > out/lib; echo KEY=1 > .env"
    made, path = trio.run(lambda: create_worktree(str(root), "s-1", name="tree", setup=setup))
    WrittenRun("s-1", cwd=path).turn("hi").saved(launch=LaunchSpec(worktree=made.name))
    return path


def commit_detached(path):
    git(path, "checkout", "-q", "--detach")
    git(path, "commit", "-q", "--allow-empty", "-m", "found it")
    git(path, "checkout", "-q", "craze/tree")


@pytest.mark.parametrize(
    ("work", "risk"),
    [
        (lambda path: write(path, {"out/report.md": "x"}), "ignored files, such as out/report.md"),
        (lambda path: write(path, {".env": "KEY=2"}), "ignored files, such as .env"),
        (commit_detached, "1 commit on no branch"),
        (lambda path: write(path, {"__pycache__/a": "", ".cache/CACHEDIR.TAG": ""}), ""),
    ],
    ids=["result", "edit", "detached", "caches"],
)
def test_work_that_git_status_hides_needs_force(craze, worktree, work, risk):
    work(worktree)
    if risk:
        assert risk in craze.refusal("purge", "tree")
        assert (worktree.exists(), saved_ids()) == (True, {"s-1"})
    craze("purge", "tree", *["--force"] * bool(risk))
    assert not worktree.exists()


def test_what_has_expired_is_purged_unless_it_holds_work(craze, worktree):
    write(worktree, {"new.py": "work"})
    for session, days in {"s-1": 40, "old": 31, "recent": 29}.items():
        if session != "s-1":
            WrittenRun(session).turn("hi").saved()
        rows = [row for row in read_index() if row.id == session]
        mark_deleted(session, format_time(time.time() - days * 86400), rows)
        remove_sessions([session])
    config_path().write_text('purge_after = "30d"')
    assert "1 uncommitted change" in craze.refusal("purge", "--expired")
    assert sorted(craze("ps", "--deleted", "-q").split()[-2:]) == ["recent", "s-1"]
    assert craze.refusal("info", "old") == "no session old"


@pytest.mark.long
def test_a_real_session_outlasts_500_others_and_is_then_purged_whole(world, craze):
    repository(world.workspace, {"a": "1"})
    row = {"provider": "demo", "cwd": "/w", "updatedAt": "2099-01-01T00:00:00Z"}
    rows = [json.dumps(row | {"sessionId": f"old-{number}"}) for number in range(500)]
    world.config(
        'provider = "fake"\npurge_after = "1ms"\n[agents.fake]\ncommand = ["craze-fake-agent"]\n'
    )
    index_path().write_text("\n".join([*rows, "{torn"]))
    for title in f"first {MARKER}", "second":
        done = world.run("craze", "new", "--wait", "--label", "x", "--title", title, title)
        assert (done.returncode, "sessions.jsonl:501" in done.stderr) == (0, True), done.stderr
    assert world.run("craze", "stop", "--label", "x").stdout.count("stopped") == 2
    done = world.run("craze", "send", "--wait", f"first {MARKER}", "again")
    assert ("echo: again" in done.stdout, len(saved_ids())) == (True, 502)
    assert holding(world.home)
    assert world.run("craze", "delete", f"first {MARKER}").returncode == 0
    world.wait_for_no_processes("purge")
    assert (holding(world.home), len(saved_ids())) == ([], 501)


def test_a_purge_of_what_was_deleted_spares_what_was_restored_since(craze):
    WrittenRun("s-1").turn("hi").saved()
    craze("delete", "s-1")
    chosen, refusals = deleted_for(fleet := read_fleet(), 0), []
    craze("restore", "s-1")
    craze("delete", "s-1")
    trio.run(purge_sessions, fleet, chosen, None, refusals.append, print)
    assert [*map(str, refusals)] == ["session s-1 was restored or purged meanwhile"]
    assert craze("restore", "s-1").startswith("restored s-1")


def test_a_session_whose_deletion_was_killed_does_not_load(craze):
    WrittenRun("s-1").turn("hi").saved()
    mark_deleted("s-1", format_time(time.time()), read_index())
    with pytest.raises(RequestRefused, match="s-1 is deleted: `craze restore s-1`"):
        row_for(HostRequest(host_id="host", load="s-1"))


def test_a_restore_keeps_the_newest_row_though_the_clock_was_set_back(craze):
    for own_id, now in {"first": 200, "second": 100}.items():
        record_session(provider="grok", session_id=own_id, cwd="/w", craze_id="s-1", now=now)
    craze("delete", "s-1")
    craze("restore", "s-1")
    assert [row.session_id for row in read_index()] == ["second", "first"]

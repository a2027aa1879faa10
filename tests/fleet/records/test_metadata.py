"""Labels, stars, families, summaries and deletion, for sessions that have ended."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import trio

from craze.fleet.selection import as_tree
from craze.fleet.sessions import read_fleet
from craze.fleet.update import SessionChanges, update_session
from craze.llm.models.files import native_dir
from craze.store.ci_records import CiRecord, PullState, read_ci, save_ci
from craze.store.fleet_events import FLEET_EVENTS, fleet_events_after
from craze.store.full_results import save_result
from craze.store.index import read_index, record_session
from craze.store.message_rules import CRAZE, MessageDraft, inbox_of
from craze.store.messages import deliver, read_stream
from craze.store.metadata_rules import SessionMetadata
from craze.store.paths import craze_dir, journal_dir
from craze.store.session_metadata import (
    METADATA,
    deleted_rows,
    read_all_metadata,
    save_parent_and_labels,
)
from craze.workspace.worktrees.creation import create_worktree
from protocol.control.launch import LaunchSpec
from tests.cli.hosts import listed
from tests.fleet.journals import WrittenRun
from tests.support.repository import commit, git, repository, write
from tests.support.stored_files import files_with
from tests.workspace.checkpoints.turns import Turns

PULL = PullState(number=7, url="https://forge/7", state="open", branch="b", head="h", ci="failing")


@pytest.fixture
def family():
    """`lead` has `kid1` and `kid2`, `kid1` has `baby`, and `solo` works elsewhere."""
    for name, parent in {"lead": "", "kid1": "lead", "kid2": "lead", "baby": "kid1"}.items():
        WrittenRun(name).turn(f"I am {name}").saved(name.title())
        save_parent_and_labels(name, parent, ("Release",) if name == "lead" else ())
    WrittenRun("solo", cwd="/srv/blog").turn("I am solo").saved("Solo")


def ids(craze, *flags):
    return sorted(craze("ps", "-q", *flags).split())


def test_selecting(craze, family):
    assert craze("update", "kid2", "--star", "--add-label", " Bug ") == "updated kid2\n"
    for flags, names in {
        "--label release": "baby kid1 kid2 lead",
        "--label RELEASE --label bug": "kid2",
        "--starred": "kid2",
        "--children lead": "baby kid1 kid2",
        "--children kid1 --label release": "baby",
        "--repo blog": "solo",
        "--repo srv/blog": "solo",
        "--repo log": "",
        "-C /srv/blog": "solo",
    }.items():
        assert ids(craze, "--saved", *flags.split()) == names.split()
    assert craze("ps", "--saved", "--label", "none") == "no sessions match\n"
    assert craze("ps", "--deleted") == "no deleted sessions\n"


def test_the_tree_shows_summaries(craze, family):
    craze("status", "baby", "a\nlong", "\x1b[1msummary", "x" * 50)
    rows = [line.split("  ") for line in craze("ps", "--saved", "--tree").splitlines()[1:]]
    assert [row[0] or row[1] for row in rows] == ["solo", "lead", "├─ kid2", "└─ kid1", " └─ baby"]
    assert rows[-1][-1].strip() == "a long summary " + "x" * 24 + "…"
    assert "a long…\n" in craze("ps", "--saved", "--wide", "--summary-width", 7).replace("  -", "")
    assert "x" * 50 in craze("ps", "--saved", "--full-summary")


def test_a_tree_closes_gaps_and_survives_a_loop():
    parents = {"b": "a", "c": "b", "d": "a", "x": "y", "y": "x"}
    identities = {name: SessionMetadata(parent) for name, parent in parents.items()}
    tree = [branch + name for name, branch in as_tree("acdxy", identities)]
    assert tree == ["a", "├─ c", "└─ d", "x", "y"]


def test_updating(craze, family):
    flags = "--title", " New\tname ", "--remove-label", "release", "--add-label", "é", "--star"
    shown = craze.json("update", "baby", *flags, "--parent", "solo")
    assert [shown[each] for each in ("name", "labels", "starred", "parent")] == [
        "New name",
        ["é"],
        True,
        "solo",
    ]
    assert next(row for row in read_index() if row.id == "baby").pinned
    craze("update", "baby", "--no-parent", "--no-star")
    assert read_all_metadata()["baby"] == SessionMetadata(labels=("é",))


@pytest.mark.parametrize(
    ("command", "line"),
    [
        ("update lead", "nothing to change; see craze update --help"),
        ("update lead --parent baby", "a session cannot be its own ancestor"),
        ("update lead --parent lead", "a session cannot be its own ancestor"),
        ("update lead --parent nobody", "no session nobody"),
        ("update lead --title=", "--title needs some visible text"),
        ("update lead --add-label=", "a label is 1 to 64 visible characters"),
        ("new --label=", "a label is 1 to 64 visible characters"),
        ("new --load lead --label x", "--load does not take --label: a reopened session keeps"),
        ("delete", "ID is missing"),
        ("delete nobody", "no session nobody"),
        ("delete solo --label x", "give ids or --label, not both"),
        ("purge --expired", "config.toml sets no purge_after"),
        ("delete kid1", "session kid1 has children, which --children takes too: baby (Baby)"),
        ("purge kid1", "session kid1 has children, which --children takes too: baby (Baby)"),
        ("purge solo --deleted", "--deleted takes neither ids nor --children"),
        ("status", "give a session's id: this does not run inside one"),
        ("status lead x --clear", "--clear takes no summary"),
        ("status lead x --ttl soon", "--ttl must be a duration such as"),
        ("status lead " + "x" * 501, "a summary is 1 to 500 visible characters"),
        ("ps --wide --tokens", "--wide and --tokens are mutually exclusive"),
        ("ps --saved --deleted", "--saved and --deleted are mutually exclusive"),
        ("ps --summary-width 0", "--summary-width must be at least 1"),
        ("ps -q --all-machines", "--quiet and --all-machines are mutually exclusive"),
    ],
    ids=lambda text: text[:30],
)
def test_a_refusal_changes_nothing(craze, family, command, line):
    before = read_all_metadata(), read_index()
    assert craze.refusal(*command.split()).startswith(line)
    assert (read_all_metadata(), read_index()) == before


def test_writers_that_race_lose_nothing(family):
    session, labels = read_fleet().find("solo"), [f"label {n}" for n in range(24)]

    def change(label):
        trio.run(update_session, session, SessionChanges(add_labels=(label,), title="Same"))
        record_session(provider="cursor", session_id=label, cwd="/srv")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(change, labels))
    assert set(read_all_metadata()["solo"].labels) == set(labels)
    assert {row.session_id for row in read_index()} > set(labels)


def test_a_summary_outlasts_rest_but_not_more_work(craze, monkeypatch):
    run = WrittenRun("lead").turn("earlier").saved()
    monkeypatch.setenv("CRAZE_SESSION_ID", "lead")
    craze("status", "tests", "pass", "--ttl", "1ns")
    assert craze("status") == "tests pass\n"
    run.at = time.time()
    run.turn("more work")
    assert craze.json("status", "lead") == {"id": "lead", "summary": ""}
    craze("status", "kept", "--ttl", "never")
    assert craze.json("info")["summary"] == "kept"
    assert craze.refusal("status", "0badc0de", "typo") == "no session 0badc0de"
    craze("status", "--clear")
    assert craze("status") == ""


def test_a_summary_that_begins_like_an_id_is_the_callers_own(craze, monkeypatch):
    for name in "lead", "0badc0de-1000":
        WrittenRun(name).turn("work").saved()
    monkeypatch.setenv("CRAZE_SESSION_ID", "lead")
    craze("status", "1000", "tests", "pass")
    craze("status", "0badc0de", "yours")
    summaries = {id: identity.summary for id, identity in read_all_metadata().items()}
    assert summaries == {"lead": "1000 tests pass", "0badc0de-1000": "yours"}


def test_deleting_hides_and_restoring_gives_all_back(craze, family):
    before = sorted(read_index(), key=lambda row: row.id), read_all_metadata()
    assert craze("delete", "kid1", "--children") == "deleted baby (Baby)\ndeleted kid1 (Kid1)\n"
    assert craze.json("delete", "baby")["status"] == "already_deleted"
    assert (ids(craze, "--deleted"), ids(craze, "--saved")) == (
        ["baby", "kid1"],
        ["kid2", "lead", "solo"],
    )
    assert (craze.snippets("am baby"), craze("logs", "baby")) == ([], "user   I am baby\n")
    assert craze.refusal("update", "baby", "--star").endswith("craze restore brings it back")
    advice = "session baby is deleted: `craze restore baby` brings it back"
    loads = "new --load baby", "serve --load baby", "attach --session baby"
    for command in "send baby hi", "msg send baby hi", "diff baby", *loads:
        assert advice in craze.refusal(*command.split())
    assert [json.loads(event)["session"] for event, _ in fleet_events_after(0)[1]] == [
        "Baby",
        "Kid1",
    ]

    assert craze("restore", "kid1", "--children") == "restored kid1 (Kid1)\nrestored baby (Baby)\n"
    assert (sorted(read_index(), key=lambda row: row.id), read_all_metadata()) == before
    assert craze("restore", "kid1") == "not deleted kid1 (Kid1)\n"


def test_purging_leaves_no_trace_and_takes_nothing_else(craze, family, home):
    run = WrittenRun("solo", cwd="/srv/blog").turn("zqxjkv is the secret")
    folder = native_dir() / "sessions" / "blog"
    child = json.dumps({"parent_session": "own-solo"}) + "\nzqxjkv"
    own = {"1_own-solo.jsonl": "{}\nzqxjkv", "1_own-solo.compaction/segment_001.md": "zqxjkv"}
    write(folder, {**own, "2_child.jsonl": child, "3_own-lead.jsonl": "{}\n"})
    deliver("solo", MessageDraft(CRAZE, "zqxjkv"))
    save_result("solo", run.incarnation, "turn-1", "zqxjkv")
    save_ci("solo", CiRecord(pull=PULL))
    craze("status", "solo", "zqxjkv")
    craze("update", "solo", "--title", "zqxjkv")
    assert craze.snippets("zqxjkv") == ["zqxjkv is the secret"]

    craze("delete", "solo")
    assert craze("purge", "--deleted") == "purged solo (zqxjkv): 2 journals, 2 native transcripts\n"
    assert files_with("qxj", home) == []
    assert (read_ci("solo"), read_stream(inbox_of("solo"), after=0)) == (None, [])
    assert [path.name for path in folder.iterdir()] == ["3_own-lead.jsonl"]
    assert (len(craze.snippets("I am", "--deleted")), len(fleet_events_after(0)[1])) == (4, 1)
    assert craze.refusal("info", "solo") == "no session solo"
    craze("purge", "baby")
    told = [json.loads(event) for event, _ in fleet_events_after(0)[1]]
    assert [(each["session_id"], each["session"]) for each in told] == [("solo", ""), ("baby", "")]


def test_damaged_bulletins_hold_up_no_deletion(craze, family):
    for command in "delete", "purge":
        FLEET_EVENTS.path.write_bytes(b"no database" * 100)
        assert craze(command, "kid2", "solo").count(command) == 2
        if command == "delete":
            assert len(fleet_events_after(99)[1]) == 2


@pytest.mark.parametrize(
    "harm", ["UPDATE identities SET labels = '[1'", "UPDATE deleted_rows SET row = x'00'"]
)
def test_a_garbled_record_is_one_line(craze, family, harm):
    craze("delete", "solo")
    with METADATA.writing() as db:
        db.execute(harm)
    assert craze.refusal("ps", "--deleted").endswith("is damaged: a record cannot be read")


def test_worktrees_in_the_wide_list_and_in_a_purge(craze, tmp_path, monkeypatch):
    shop, places = repository(tmp_path / "shop", {"a.py": "1\n"}), {}
    for name in "ours", "theirs":
        _, places[name] = trio.run(lambda n=name: create_worktree(str(shop), n, name=n))
        WrittenRun(name, cwd=places[name]).turn("edit").saved(launch=LaunchSpec(worktree=name))
        trio.run(Turns(places[name], name).turn, f"echo {name} > a.py")
    commit(places["ours"], {})
    save_ci("ours", CiRecord(pull=PULL))
    with listed(craze_session_id="theirs", provider="cursor", workspace=str(places["theirs"])):
        (row,) = craze("ps", "--saved", "--wide", "--repo", shop).splitlines()[1:]
    for cell in "craze/ours", "1 ahead", "#7 open, failing", "a.py with theirs (would conflict)":
        assert cell in row
    monkeypatch.chdir(places["theirs"])
    assert "branch       craze/theirs (1 dirty)\n" in craze("info")
    monkeypatch.chdir(shop)

    assert "has 1 unmerged commit; --force" in craze.refusal("purge", "ours")
    git(shop, "merge", "-q", "craze/ours")
    assert "has 1 uncommitted change; --force" in craze.refusal("purge", "theirs")
    assert ids(craze, "--saved") == ["ours", "theirs"]
    assert craze.json("purge", "ours")["removed"][-1] == "checkpoints"
    craze("purge", "theirs", "--force")
    assert not any(place.exists() or journal_dir(place).exists() for place in places.values())
    assert git(shop, "branch", "--format=%(refname:short)") == "main"


def test_the_sample_of_the_first_release_opens():
    craze_dir().mkdir()
    shutil.copy(Path(__file__).parent / "samples" / "identities-1.db", METADATA.path)
    child = SessionMetadata(
        "lead", ("Release", "é"), True, "tests pass", 1e9, "2026-07-29T12:00:00Z"
    )
    assert read_all_metadata() == {"child": child}
    assert [(row.id, row.title) for row in deleted_rows()] == [("child", "A child")]


def test_ls_lists_ended_sessions_as_a_tree_or_flat(craze, family):
    def names(*flags):
        rows = craze(*flags, "--no-hub").splitlines()[1:]
        return [row.strip("├└─│ ").split()[0] for row in rows]

    craze("status", "baby", "nearly done")
    assert names("ls") == names("list") == ["solo", "lead", "kid2", "kid1", "baby"]
    assert craze("ls", "--no-hub").endswith("nearly done\n")
    assert "└─" not in craze("ls", "--no-hub", "--flat")
    assert names("ls", "--flat") == ["solo", "baby", "kid1", "kid2", "lead"]
    assert "--tree" in craze.refusal("ls", "--tree", "--flat")


def test_the_json_of_ls_is_the_same_whatever_the_display(craze, family):
    whole = craze.json("ls", "--no-hub")
    assert (len(whole["sessions"]), whole.keys()) == (5, craze.json("ps", "--no-hub").keys())
    for flag in ("--flat", "--tokens", "--wide", "-q", "--summary-width=1"):
        assert craze.json("ls", "--no-hub", flag) == whole

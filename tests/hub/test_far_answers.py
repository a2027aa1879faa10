"""What comes home from another machine runs nothing here, and changes only its own copy."""

import base64
import json
from pathlib import Path

import pytest

from craze.errors import Failure
from craze.store.copies import copy_of
from craze.store.paths import journal_dir
from craze.system.ids import uuid7
from craze.tasks.bring_home import store_records
from craze.workspace.worktrees.record import worktree_of
from protocol.transfer import RecordPart
from tests.hub.test_carried_work import start
from tests.support.repository import commit, git

pytestmark = pytest.mark.long


def edit_record(far, **changes):
    [path] = far.glob(".craze/worktrees/sessions/*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return Path(json.loads(path.read_text())["path"])


def test_reading_and_purging_a_copy_runs_none_of_it_and_sends_nothing_back(inline, world, far):
    here, ran = world.workspace, world.root / "ran"
    files = {".gitignore": ".env\n", ".worktreeinclude": ".env\n", "f.sh": "cat\n"}
    commit(here, files | {".gitattributes": "*.txt filter=f\n"})
    (here / ".env").write_text("SECRET=1\n")
    for kind in ("clean", "smudge"):
        git(here, "config", f"filter.f.{kind}", "sh f.sh")
    with (world.craze_home / "config.toml").open("a") as config:
        config.write('[worktree]\nteardown = "sh f.sh </dev/null"\n')
    short = start(inline, "echo two > a.txt; rm .gitignore")["short"]
    there = edit_record(far)
    (there / "f.sh").write_text(f"touch '{ran}'; cat\n")
    for text in ("three\n", "four\n", "four\n"):
        (there / "z.txt").write_text(text)
        patch = inline("diff", short)
        assert (f"+{text}" in patch, "SECRET" in patch) == (True, False)
    assert not (there / ".env").exists()
    inline("purge", short, "--force")
    assert not ran.exists()


def test_the_machine_chooses_neither_the_branch_nor_another_sessions_records(inline, world, far):
    git(world.workspace, "branch", "release")
    session = start(inline, "echo two > a.txt")["session"]
    edit_record(far, target="release")
    code, stdout, _ = inline.outcome("land", session)
    assert (code, "release" in stdout) == (3, True)
    assert git(world.workspace, "rev-parse", "release") == git(world.workspace, "rev-parse", "main")

    edit_record(far, target="main")
    inline("diff", session)
    edit_record(far, sandboxed=True)
    inline.outcome("diff", session)
    assert worktree_of(session).sandboxed

    [journal] = (folder := journal_dir(copy_of(session).workspace)).glob("*.jsonl")
    forged = base64.b64encode(journal.read_bytes().replace(session.encode(), uuid7().encode()))
    with pytest.raises(Failure, match="another session's"):
        store_records(folder, session, [RecordPart("journal/x.jsonl", 0, forged.decode())])
    assert [*folder.glob("*.jsonl")] == [journal]


def test_a_session_of_this_machine_never_becomes_a_copy(inline, world, far):
    with (world.craze_home / "config.toml").open("a") as config:
        config.write('[machines.same]\ncommand = ["env"]\n')
    session = inline.json("new", "--worktree", "--wait", "sh echo two > a.txt")["session"]
    code, _, stderr = inline.outcome("review", session, "--machine", "same", "list")
    assert (code, "this machine" in stderr, copy_of(session)) == (1, True, None)

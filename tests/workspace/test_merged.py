"""When a worktree's work has reached its target, and what a purge then does."""

import time

import pytest

from craze.store.ci_records import CiRecord, PullState, save_ci
from craze.store.landings import Landing, save_landing
from craze.workspace.cleanup import purge_workspace
from craze.workspace.worktrees.creation import create_worktree
from craze.workspace.worktrees.merged import has_reached_target
from craze.workspace.worktrees.record import worktrees_dir
from craze.workspace.worktrees.removal import WorkAtRisk
from craze.workspace.worktrees.unsaved_work import work_at_risk
from protocol.times import format_time
from tests.support.repository import commit, contents, git, repository, write
from tests.workspace.checkpoints.turns import Turns

LINES = "".join(f"line {number}\n" for number in range(1, 10))
STEPS = """
set -e
git() { command git -c user.name=a -c user.email=a@b "$@"; }
edit() { sed -i.bak "$1" a; rm a.bak; git commit -qam "$1"; }
squash() { git merge -q --squash craze/s1; git commit -qm squash; }
there() { (cd "$WORKTREE"; "$@"); }
"""


@pytest.fixture
async def session(tmp_path):
    files = {"a": LINES, "old": "old\n", "src/build/b": "b\n", ".gitignore": "*.log\n/dist/\n"}
    root = repository(tmp_path / "project", files)
    worktree, path = await create_worktree(str(root), "s1")
    commit(path, {"a": LINES.replace("1", "one"), "new": b"\0new", "old": None})
    commit(path, {"a": LINES.replace("1", "one").replace("9", "nine")})
    return root, worktree, path


@pytest.mark.parametrize(
    ("script", "has_reached"),
    [
        ("edit s/5/five/", False),
        ("edit s/5/five/; squash; edit s/one/uno/; git rm -q new; git commit -qm gone", True),
        ("edit s/5/five/; git cherry-pick main..craze/s1", True),
        ("edit s/5/five/; git cherry-pick craze/s1~", False),
        ("squash; git update-ref refs/remotes/origin/main @; git reset -q --hard @~", True),
        ("squash; there git merge -q --no-edit main", True),
        ("edit s/5/five/; squash; there edit 's/line one/  line one/'", False),
        ("edit s/5/five/; squash; there edit s/nine/9/", False),
        ("squash; there git checkout -q @~2 old; there git commit -qm back", False),
        ("squash; there chmod +x a; there git commit -qam mode", False),
        ("squash; there touch later", False),
        ("there git revert --no-edit @ @~", False),
    ],
)
async def test_whether_work_has_reached_the_target(session, script, has_reached):
    root, worktree, path = session
    Turns(root).sh(f"WORKTREE='{path}'{STEPS}{script}")
    assert await has_reached_target(worktree) == has_reached
    if has_reached:
        assert await work_at_risk(worktree) == ""


async def test_a_merged_pull_request_counts_up_to_its_last_commit(session):
    _, worktree, path = session
    about = {"number": 1, "url": "", "branch": worktree.branch, "ci": "unknown"}
    for state, risk in (("closed", "2 unmerged commits"), ("merged", "")):
        pull = PullState(state=state, head=git(path, "rev-parse", "HEAD"), **about)
        save_ci("s1", CiRecord(pull=pull))
        assert await work_at_risk(worktree) == risk
    commit(path, {"later": "work"})
    assert await work_at_risk(worktree) == "3 unmerged commits"


async def test_a_landed_worktree_loses_its_build_output_and_keeps_other_ignored_files(session):
    root, _, path = session
    write(path, {"dist/app.js": "built", "notes.log": "only copy", "src/build/my.log": "mine"})
    await (turns := Turns(path, "s1")).begin()
    with turns.call("edit", "", str(path / "dist/by-hand")):
        write(path, {"dist/by-hand": "edited"})
    await turns.end()
    git(root, "merge", "craze/s1")
    [removed, _] = await purge_workspace("s1")
    assert "(with the build output dist; ignored dist/by-hand, notes.log, src/" in removed
    assert contents(worktrees_dir() / "kept/s1-s1") == {
        "dist/by-hand": (b"edited", 0),
        "notes.log": (b"only copy", 0),
        "src/build/my.log": (b"mine", 0),
    }


async def test_an_ignored_file_from_after_the_landing_takes_force_unless_it_was_built(session):
    root, worktree, path = session
    git(root, "merge", "craze/s1")
    save_landing("s1", Landing(target="main", commit="", at=format_time(time.time() - 1)))
    write(path, {"dist/app.js": "built"})
    assert await work_at_risk(worktree) == ""
    write(path, {"notes.log": "later"})
    with pytest.raises(WorkAtRisk, match=r"such as notes\.log$"):
        await purge_workspace("s1")

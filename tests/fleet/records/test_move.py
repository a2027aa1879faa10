"""A session follows its project to a new folder, with its checkpoints and worktrees."""

import json
import shutil

import pytest
import trio

from craze.fleet.move import move_session
from craze.fleet.sessions import read_fleet
from craze.store.index import saved_row
from craze.workspace.trust import decide, read_decisions
from craze.workspace.worktrees.record import worktree_of
from tests.fleet.journals import WrittenRun
from tests.support.repository import git, repository


@pytest.mark.long
def test_sessions_go_on_in_the_renamed_folder(world, craze):
    old = repository(world.workspace / "shop", {"a.txt": "1"})
    world.config('provider = "fake"\n[agents.fake]\ncommand = ["craze-fake-agent"]\n')

    def run(*words):
        done = world.run("craze", *words)
        assert done.returncode == 0, done.stderr
        return done.stdout

    plain, branched = (
        json.loads(run("new", "--wait", "--json", "-C", old, *flags, "sh echo one > made.txt"))[
            "session"
        ]
        for flags in ((), ("--worktree", "tree"))
    )
    run("stop", branched)  # The other's host is still there.
    new = old.rename(world.workspace / "store")
    for flags in ((), ("--dry-run",)):
        assert "-C DIR" in world.run("craze", "rewind", plain, "--turn", "1", *flags).stderr
    assert "note: git does not work in this worktree" in run("send", "--wait", "tree", "hi")
    run("stop", branched)
    assert "echo: again" in run("send", "--wait", plain, "-C", new, "again")
    assert "made.txt" in craze("diff", plain)
    assert craze("logs", plain).count("user ") == 2
    run("rewind", plain, "--turn", "1")
    assert (saved_row(plain).cwd, (new / "made.txt").exists()) == (str(new), False)

    tree = worktree_of(branched).path
    assert git(tree, "status", "--short") == "?? made.txt"
    assert json.loads(run("send", "--wait", "--json", "tree", "again"))["checkpoint"] == 3
    run("rewind", "tree", "--turn", "1")
    craze("purge", "tree", plain)
    assert git(new, "branch", "--format=%(refname:short)") == "main"
    assert [
        *world.craze_home.glob("checkpoints/stores/*/"),
        *world.craze_home.glob("journal/*/*"),
    ] == []


@pytest.mark.parametrize("is_same", [True, False])
def test_trust_follows_only_the_same_repository(craze, tmp_path, is_same):
    old, new = repository(tmp_path / "old", {"a": "1"}), tmp_path / "new"
    decide(old, "trusted")
    WrittenRun("s-1", cwd=old).turn("hi").saved()
    shutil.copytree(old, new)
    assert "which is still there" in craze.refusal("send", "s-1", "-C", new, "hi")
    shutil.rmtree(new if is_same else old)
    if is_same:
        old.rename(new)
    assert "if it was moved: craze send s-1 -C DIR" in craze.refusal("fork", "s-1")
    trio.run(move_session, read_fleet().find("s-1"), str(new))
    assert (saved_row("s-1").cwd, str(new) in read_decisions()) == (str(new), is_same)
    assert craze("logs", "s-1") == "user   hi\n"

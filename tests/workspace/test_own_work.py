"""A worktree's own work, on real repositories."""

import os
from pathlib import Path

import pytest

from craze.workspace.diffs.comparison import FILE_PATCH_BYTES, WorkSize
from craze.workspace.repository import find_repository
from craze.workspace.sandbox.private_git import PrivateGit
from craze.workspace.worktrees.copy_changes import copy_uncommitted
from craze.workspace.worktrees.creation import create_worktree
from craze.workspace.worktrees.own_work import open_own_work, work_size
from tests.support.repository import commit, contents, git, repository, write

LINES = "".join(f"line {number}\n" for number in range(1, 21))


@pytest.fixture
def shop(tmp_path):
    return repository(tmp_path / "shop", {"a": "a\n", "long": LINES, ".gitignore": "*.log\n"})


async def files_of(worktree):
    async with open_own_work(worktree) as work:
        return {file.path: file for file in await work.comparison.files()}


async def changed_lines(worktree):
    return {
        path: [
            line.sign + line.text for hunk in file.hunks for line in hunk.lines if line.sign != " "
        ]
        for path, file in (await files_of(worktree)).items()
    }


async def test_every_kind_of_change_is_typed_and_the_repository_is_only_read(shop):
    commit(shop, {"gone": "gone\n", "run": "run\n", "was file": "text\n"})
    worktree, path = await create_worktree(str(shop), "s1")
    commit(path, {"long": None, "moved": LINES.replace("line 9\n", "nine\n")})
    odd = os.fsdecode(b'odd\xff\n"name')
    write(path, {"a": "b", "gone": None, "x.log": "", "pic": b"\0", odd: "1\n", "was file": None})
    write(path, {"huge": "x\n" * FILE_PATCH_BYTES, ".gitattributes": "* -diff\n"})
    (path / "run").chmod(0o755)
    (path / "was file").symlink_to("a")
    repository(path / "inner", {"file": ""})
    before = contents(shop, with_git=True)

    files = await files_of(worktree)

    assert {name: (f.status, f.added, f.removed, len(f.hunks)) for name, f in files.items()} == {
        ".gitattributes": ("added", 1, 0, 1),
        "a": ("modified", 1, 1, 1),
        "gone": ("deleted", 0, 1, 1),
        "huge": ("added", FILE_PATCH_BYTES, 0, 0),
        "moved": ("renamed", 1, 1, 1),
        'odd\0ff\n"name': ("added", 1, 0, 1),
        "pic": ("added", 0, 0, 0),
        "run": ("modified", 0, 0, 0),
        "was file": ("modified", 1, 1, 2),
    }
    assert (files["moved"].old_path, files["run"].new_mode) == ("long", "100755")
    assert (files["pic"].is_binary, files["huge"].omitted) == (True, "too large to show")
    numbers = [(line.old_number, line.new_number) for line in files["moved"].hunks[0].lines]
    assert numbers[2:6] == [(8, 8), (9, 0), (0, 9), (10, 10)]
    assert [line.lacks_newline for line in files["a"].hunks[0].lines] == [False, True]
    async with open_own_work(worktree) as work:
        assert work.notice == "not shown, being another repository: inner/"
    assert await work_size(worktree) == WorkSize(9, FILE_PATCH_BYTES + 5, 4)
    assert contents(shop, with_git=True) == before


async def test_a_merge_of_the_target_is_left_out_before_and_after_its_commit(shop):
    worktree, path = await create_worktree(str(shop), "s1")
    commit(path, {"a": "mine\n"})
    commit(shop, {"a": "theirs\n", "other": "other\n"})
    assert await changed_lines(worktree) == {"a": ["-a", "+mine"]}
    git(path, "merge", "--no-commit", "-X", "ours", "main")
    write(path, {"a": "both\n"})
    assert await changed_lines(worktree) == {"a": ["-theirs", "+both"]}
    commit(path, {})
    assert await changed_lines(worktree) == {"a": ["-theirs", "+both"]}


async def test_a_fork_has_the_work_that_it_took_over(shop):
    _, path = await create_worktree(str(shop), "s1")
    commit(path, {"committed": "1\n"})
    write(path, {"loose": "2\n"})
    fork, _ = await create_worktree(str(path), "s2", fill=copy_uncommitted)
    assert await changed_lines(fork) == {"committed": ["+1"], "loose": ["+2"]}


async def test_the_commits_of_the_targets_upstream_are_not_its_own(shop, tmp_path):
    git(tmp_path, "clone", "-q", shop, clone := tmp_path / "clone")
    commit(shop, {"theirs": "1\n"})
    git(clone, "fetch", "-q")
    worktree, path = await create_worktree(str(clone), "s1", base="origin/main")
    write(path, {"mine": "1\n"})
    assert list(await files_of(worktree)) == ["mine"]


async def test_a_merge_that_is_still_private_to_a_sandbox_is_left_out(shop):
    worktree, path = await create_worktree(str(shop), "s1", name="own")
    newest = commit(shop, {"theirs": "1\n"})
    PrivateGit(checkout := find_repository(path), "refs/heads/craze/own").create()
    inside = (f"--git-dir={Path(checkout.git_dir, 'craze-sandbox/git')}", f"--work-tree={path}")
    git(path, *inside, "update-ref", "HEAD", worktree.base)
    write(path, {"mine": "1\n"})
    git(path, *inside, "add", "-A")
    git(path, *inside, "commit", "-m", "Mine")
    git(path, *inside, "merge", "--no-edit", newest)
    assert list(await files_of(worktree)) == ["mine"]


async def test_the_users_filter_is_undone_and_the_worktrees_copy_of_it_never_runs(shop, tmp_path):
    write(shop, {"rot": "tr a-z n-za-m\n", ".gitattributes": "*.secret filter=rot\n"})
    for direction in ("clean", "smudge"):
        git(shop, "config", f"filter.rot.{direction}", "sh ./rot")
    commit(shop, {"same.secret": "same\n", "edited.secret": "old\n", "gone.secret": "gone\n"})
    worktree, path = await create_worktree(str(shop), "s1")
    planted = f"touch {tmp_path}/ran"
    write(path, {"same.secret": "same\n", "edited.secret": "new\n", "gone.secret": None})
    write(path, {"rot": planted})

    assert await changed_lines(worktree) == {
        "edited.secret": ["-old", "+new"],
        "gone.secret": ["-gone"],
        "rot": ["-tr a-z n-za-m", f"+{planted}"],
    }
    assert not (tmp_path / "ran").exists()

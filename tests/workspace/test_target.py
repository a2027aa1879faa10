"""Which branch a worktree's work is meant for."""

import pytest

from craze.errors import Failure
from craze.workspace.worktrees.copy_changes import copy_uncommitted
from craze.workspace.worktrees.creation import create_worktree
from craze.workspace.worktrees.target import TargetBranch, target_of
from tests.support.repository import git, repository


@pytest.fixture
def shop(tmp_path):
    root = repository(tmp_path / "shop", {"a": "a\n"})
    git(root, "branch", "release/2")
    git(root, "tag", "v1")
    git(root, "update-ref", "refs/remotes/origin/release/2", "HEAD")
    return root


@pytest.mark.parametrize(
    ("base", "target"),
    [("", "main"), ("release/2", "release/2"), ("origin/release/2", "release/2"), ("v1", "other")],
)
async def test_the_target_is_where_it_started_or_else_the_checkouts_branch(shop, base, target):
    worktree, _ = await create_worktree(str(shop), "s1", base=base)
    git(shop, "switch", "-c", "other")
    assert (await target_of(worktree)).name == target


async def test_a_branch_that_only_a_remote_has_is_not_swapped_for_the_checkouts(shop):
    git(shop, "branch", "-D", "release/2")
    worktree, _ = await create_worktree(str(shop), "s1", base="origin/release/2")
    assert await target_of(worktree) == TargetBranch("release/2", worktree.base, is_local=False)


async def test_a_fork_keeps_the_target_and_a_child_aims_at_its_parent(shop):
    _, path = await create_worktree(str(shop), "s1", name="parent", base="release/2")
    fork, _ = await create_worktree(str(path), "s2", fill=copy_uncommitted)
    child, _ = await create_worktree(str(path), "s3")
    assert (fork.target, child.target) == ("release/2", "craze/parent")


@pytest.mark.parametrize("into", ["v1", "main~0", "--all", "craze/own"])
async def test_only_another_local_branch_can_be_named(shop, into):
    worktree, _ = await create_worktree(str(shop), "s1", name="own")
    with pytest.raises(Failure, match="branch"):
        await target_of(worktree, into)

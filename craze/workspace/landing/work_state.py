"""Reading a worktree's whole state as git objects, and putting another worktree in that state."""

import base64
import os
from pathlib import Path

import trio

from craze.workspace.git import NO_FETCH, Git, join_paths
from craze.workspace.landing.merging import PLAIN_MERGE, is_merging, untouched_conflicts
from craze.workspace.landing.worktree_shell import WorktreeShell
from craze.workspace.worktrees.own_work import open_own_work
from craze.workspace.worktrees.record import Worktree
from protocol.transfer import WorkState

_NOBODY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "craze"), ("EMAIL", "craze@localhost"))
}
"""Nothing that is made here reaches a branch, so it must not need the user's name."""


async def read_state(shell: WorktreeShell) -> tuple[WorkState, str]:
    """The state, and a line on what it leaves out. It only adds objects. Raises `Failure`."""
    worktree, tip = shell.worktree, await shell.sync()
    objects = Path(worktree.git_dir) / "objects"
    async with open_own_work(worktree, objects=objects, as_stored=True) as work:
        tree, left_out = work.comparison.new, work.notice
    if not is_merging(shell):
        return WorkState(tip=tip, tree=tree), left_out
    untouched = {*map(os.fsencode, await untouched_conflicts(shell))}
    entries = await shell.git.paths("ls-files", "-z", "--unmerged")
    unmerged = tuple(
        base64.b64encode(each).decode() for each in entries if each.split(b"\t", 1)[1] in untouched
    )
    merging = await shell.git.commit_of("MERGE_HEAD")
    return WorkState(tip=tip, tree=tree, merging=merging, unmerged=unmerged), left_out


async def keep_state(worktree: Worktree, state: WorkState, name: str) -> str:
    """Make a ref among the worktree's backups that leads to all of `state`, and return it."""
    git, ref = Git(Path(worktree.git_dir), {**NO_FETCH, **_NOBODY}), f"{worktree.backups}/{name}"
    parents = (f"-p{each}" for each in (state.tip, state.merging) if each)
    commit = await git.line("commit-tree", "--no-gpg-sign", "-m", name, *parents, state.tree)
    await git.run("update-ref", ref, commit)
    return ref


async def apply_state(shell: WorktreeShell, state: WorkState) -> None:
    """Replace the worktree's branch, files and merge. Ignored files stay. Raises `Failure`.

    The repository must have the objects, and the caller must have kept what this overwrites.

    While the files change, the branch has only the commits that both states share. So after a kill
    at any step the files are whole, and none of them seems to undo a commit, such as the target's.
    """
    git, before = shell.git.with_variables(**_NOBODY), await shell.sync()
    shared = before if before == state.tip else await shell.outside.merge_base(before, state.tip)
    checking_out = ("read-tree", "-u", "--reset", "--no-recurse-submodules")
    with trio.CancelScope(shield=True):  # Half of it would look like the session's own work.
        await git.run("merge", "--quit")
        if shared not in ("", before):
            await shell.move_branch(shared, before)
            before = shared
        await git.run("add", "--all")  # Only a file that the index knows is removed.
        await git.run(*checking_out, state.tree)
        if before != state.tip:
            await shell.move_branch(state.tip, before)
        if state.merging:
            await git.run("read-tree", "--reset", state.tip)  # A merge needs an index like that.
            await git.run(*PLAIN_MERGE, "--no-ff", "--no-commit", "--strategy=ours", state.merging)
        await git.run(*checking_out, state.tree)  # A move of a sandbox's branch resets its index.
        if entries := [*map(base64.b64decode, state.unmerged)]:
            paths = dict.fromkeys(each.partition(b"\t")[2] for each in entries)
            removals = [b"0 %s\t%s" % (b"0" * len(state.tip), path) for path in paths]
            listing = join_paths([*removals, *entries])
            await git.run("update-index", "-z", "--index-info", stdin=listing)
            # A conflict counts as untouched while its file is no newer than the merge.
            os.utime(shell.state_dir / "MERGE_HEAD", follow_symlinks=False)

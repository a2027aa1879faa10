"""Moving the target branch forward, together with the checkout that has it.

One git process does both, files first and then the ref, and it outlives a craze that is killed. If
git itself is killed in between, the checkout has the change staged, and the next landing accepts
that. So the checkout never shows a landed change as reversed. No hook runs in it.
"""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import trio

from craze.store.paths import display_path
from craze.system.files import read_text
from craze.system.units import listed
from craze.workspace.git import FILTER_COMMAND, Git, GitFailed
from craze.workspace.landing.blocked import Blocked
from craze.workspace.landing.merging import is_file, unfinished_operation
from craze.workspace.landing.worktree_shell import WorktreeShell, has_had_sandbox, listed_paths
from craze.workspace.repository import find_repository
from craze.workspace.worktrees.record import worktree_around
from craze.workspace.worktrees.target import TargetBranch
from protocol.text import KIB

_BRANCH_TO_RETURN_TO = {
    "rebase-merge/head-name": "rebase",
    "rebase-apply/head-name": "rebase",
    "BISECT_START": "bisection",
}


async def target_checkout(git_dir: Path, target: TargetBranch) -> Path | None:
    """The checkout that is on the target, if any. Raises `Blocked` if it could not follow."""
    if operation := _operation_that_detached(git_dir, target):
        raise Blocked("checkout_busy", f"{target.name} is in the middle of a {operation}")
    listing = await Git(git_dir).line("worktree", "list", "--porcelain")
    entries = [entry.split("\n") for entry in listing.split("\n\n")]
    paths = [
        Path(lines[0].removeprefix("worktree "))
        for lines in entries
        if f"branch {target.ref}" in lines and not any(x.startswith("prunable") for x in lines)
    ]
    if not paths:
        return None
    if paths[1:]:
        raise Blocked("checkout_busy", f"{target.name} is checked out in {len(paths)} places")
    # For a repository that is itself a submodule, git lists the git directory.
    root = await Git(paths[0]).line_or_empty("rev-parse", "--show-toplevel")
    if not root or not (checkout := find_repository(root)):
        text = f"{target.name} is checked out in {display_path(paths[0])}, which is out of reach"
        raise Blocked("checkout_busy", text)
    if operation := unfinished_operation(checkout.git_dir):
        text = f"{display_path(checkout.root)} is in the middle of a {operation}"
        raise Blocked("checkout_busy", text)
    return checkout.root


def _operation_that_detached(git_dir: Path, target: TargetBranch) -> str:
    """During a rebase no checkout is on the branch, yet one of them will come back to it."""
    for folder in (git_dir, *git_dir.glob("worktrees/*")):
        for file, operation in _BRANCH_TO_RETURN_TO.items():
            with suppress(OSError):
                if read_text(folder / file, KIB).strip() in (target.name, target.ref):
                    return operation
    return ""


async def refuse_overlap(checkout: Path, old: str, new: str) -> None:
    """Raises `Blocked` if going from `old` to `new` would touch what is uncommitted there."""
    git = await _git_in(checkout)
    fields = await listed_paths(git, "diff-tree", "-r", "-z", "--name-status", old, new)
    changes = dict(zip(fields[1::2], fields[::2], strict=True))
    listing = ("status", "--porcelain", "-z", "-uno", "--no-renames", "--ignore-submodules=all")
    edits = {entry[3:]: entry[:2] for entry in await listed_paths(git, *listing)}
    unlike_new = {*await listed_paths(git, "diff-index", "-z", "--cached", "--name-only", new)}

    def overlaps(path: str) -> Iterator[str]:
        if path in edits:
            if edits[path][1] != " " or path in unlike_new:  # Else it has this very change staged.
                yield path
        elif changes[path] == "A":  # An untracked or ignored file may be in its way.
            above = (str(folder) for folder in PurePosixPath(path).parents[:-1])
            places = [path, *above]
            if not any(changes.get(place) == "D" for place in places):
                yield from (place for place in places if is_file(checkout / place))

    if files := sorted({found for path in changes for found in overlaps(path)}):
        text = f"it would overwrite your changes to {listed(files)} in {display_path(checkout)}"
        raise Blocked("checkout_overlap", text, files=files)


async def move_target(shell: WorktreeShell, target: TargetBranch, new: str) -> bool:
    """Move the target to its descendant `new`. False if it is no longer at `target.commit`."""
    git, why = shell.outside, f"craze land {shell.worktree.branch}"

    async def is_at(commit: str) -> bool:
        return await git.commit_of(target.ref) == commit

    if not await is_at(target.commit):
        return False
    if checkout := await target_checkout(git.directory, target):
        await refuse_overlap(checkout, target.commit, new)
    try:
        if checkout:
            return await _fast_forward(shell, checkout, target, new, why)
        await git.run("update-ref", "-m", why, target.ref, new, target.commit)
        return True
    except GitFailed as failure:
        if not await is_at(target.commit):
            return await is_at(new)
        if checkout is None:
            raise
        is_overlap = any(word in str(failure) for word in ("overwritten", "lose", "removed"))
        text = f"{display_path(checkout)} cannot follow: {failure}".removesuffix(":")
        raise Blocked("checkout_overlap" if is_overlap else "checkout_busy", text) from None


async def _fast_forward(
    shell: WorktreeShell, checkout: Path, target: TargetBranch, new: str, why: str
) -> bool:
    git = await _git_in(checkout)
    settings = {f"branch.{target.name}.mergeOptions": "", "gc.auto": "0", "maintenance.auto": "0"}
    settings |= await _confined_filters(shell, git)
    git = Git(checkout, {**git.variables, **shell.identity, "GIT_REFLOG_ACTION": why})
    # A merge moves whichever branch is checked out, from any ancestor, so this is asked last.
    head = await git.line("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
    if head.split("\n") != [target.commit, target.ref]:
        return False
    keeping = ("--no-overwrite-ignore", "--no-autostash", "--no-verify-signatures")
    with trio.CancelScope(shield=True):
        await git.with_settings(settings).run("merge", "--quiet", "--ff-only", *keeping, new)
    return True


async def _git_in(checkout: Path) -> Git:
    """The target may be the branch of another session, whose sandbox has written these files."""
    if (owner := worktree_around(checkout)) and has_had_sandbox(owner):
        return await Git.untrusted(checkout)
    return Git(checkout)


async def _confined_filters(shell: WorktreeShell, git: Git) -> dict[str, str]:
    """Settings that run each filter in the session's sandbox, since it may name a landed script."""
    if shell.sandbox is None:
        return {}
    commands = {each.key: each.value for each in await git.settings(FILTER_COMMAND)}
    entering = (
        f"unset GIT_CONFIG_COUNT GIT_DIR GIT_WORK_TREE; cd {shlex.quote(str(shell.root))} && "
    )
    settings = {}
    for key, command in commands.items():
        is_process = key.endswith(".process")  # git fills in `%f` for the other two kinds only.
        script = entering + (
            command if is_process else command.replace("%f", '"$1"').replace("%%", "%")
        )
        line = shlex.join(shell.sandbox.confine(["/bin/sh", "-c", script, "filter"]))
        settings[key] = command and (line if is_process else line.replace("%", "%%") + " %f")
    return settings

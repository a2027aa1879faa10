"""Merging the target into a worktree, and telling whether its conflicts have been resolved."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import trio

from craze.errors import Failure
from craze.store.paths import display_path
from craze.system.terminal_text import row_text
from craze.system.units import listed
from craze.workspace.git import Git, GitFailed
from craze.workspace.landing.blocked import Blocked
from craze.workspace.landing.check_files import changed_at
from craze.workspace.landing.commits import UNDO_SECONDS, back_up_tree
from craze.workspace.landing.worktree_shell import WorktreeShell, listed_paths
from craze.workspace.worktrees.target import TargetBranch

PLAIN_MERGE = (
    *("merge", "--quiet", "--ff", "--commit", "--no-squash", "--no-edit", "--no-autostash"),
    *("--no-gpg-sign", "--no-verify-signatures", "--no-rerere-autoupdate"),
)
"""The user's config could ask for anything else, from a squash to a signature."""
_UNFINISHED = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "MERGE_HEAD": "merge",
}
"""What git keeps in its directory while each of these is under way."""
_MARKER_SIZE = "7"
_DIVIDER = r"(?:={7}\r?$|\|{7}(?: |\r?$))"
_LISTED_IN_A_PROMPT = 100


def unfinished_operation(git_dir: Path) -> str:
    return next((name for file, name in _UNFINISHED.items() if changed_at(git_dir / file)), "")


def is_merging(shell: WorktreeShell) -> bool:
    return unfinished_operation(shell.state_dir) == "merge"


async def require_own_branch(shell: WorktreeShell) -> None:
    """Raises `Blocked` unless the branch is checked out, with at most a merge under way."""
    if (operation := unfinished_operation(shell.state_dir)) not in ("", "merge"):
        raise Blocked("off_branch", f"its worktree is in the middle of a {operation}")
    if (ref := await shell.git.head_ref()) != shell.ref:
        where = row_text(ref.removeprefix("refs/heads/"), 80) or "no branch"
        raise Blocked("off_branch", f"its worktree is on {where}, not on {shell.worktree.branch}")


def merge_subject(shell: WorktreeShell, target: TargetBranch) -> str:
    return f"Merge branch '{target.name}' into {shell.worktree.branch}"


async def merge_target(shell: WorktreeShell, target: TargetBranch) -> None:
    """Merge into a clean worktree. A conflict raises `Blocked`, and leaves the merge under way."""
    await _refuse_to_overwrite(shell, target)
    with trio.CancelScope(shield=True):  # Half a merge would look like the session's own work.
        try:
            await shell.git.run(*PLAIN_MERGE, "-m", merge_subject(shell, target), target.commit)
        except GitFailed:
            if not is_merging(shell):
                raise
            raise await conflict(shell, target, await unmerged_files(shell)) from None


async def _refuse_to_overwrite(shell: WorktreeShell, target: TargetBranch) -> None:
    """A merge overwrites an ignored file, even when told not to."""
    naming = ("diff", "-z", "--name-only", "--no-renames", "--diff-filter=A")
    added = await listed_paths(shell.outside, *naming, f"{shell.ref}...{target.commit}", "--")
    lacking = await listed_paths(shell.outside, *naming, shell.ref, target.commit, "--")
    if in_the_way := sorted(path for path in {*added} & {*lacking} if is_file(shell.root / path)):
        text = f"{target.name} would overwrite {listed(in_the_way)} in {display_path(shell.root)}"
        raise Blocked("checkout_overlap", text, files=in_the_way)


def is_file(path: Path) -> bool:
    """Whether anything but a folder is there."""
    return bool(changed_at(path)) and (path.is_symlink() or not path.is_dir())


async def unmerged_files(shell: WorktreeShell) -> list[str]:
    entries = await listed_paths(shell.git, "ls-files", "-z", "--unmerged")
    return list(dict.fromkeys(entry.partition("\t")[2] for entry in entries))


async def untouched_conflicts(shell: WorktreeShell) -> list[str]:
    """The files that are still as the merge left them. Some, such as images, have no markers.

    An edit counts as a resolution without `git add`, which an agent's own sandbox may forbid.
    """
    merged_at = changed_at(shell.state_dir / "MERGE_HEAD")
    files = await unmerged_files(shell)
    return [
        path for path in files if not merged_at or 0 < changed_at(shell.root / path) <= merged_at
    ]


async def files_with_markers(git: Git, base: str, tree: str) -> list[str]:
    """The files of `tree` that have more lines that begin or end a conflict than in `base`."""
    finding = ("diff-tree", "-r", "-z", "-M", "--text", "--no-textconv", "--diff-filter=AMRT")
    fields = iter(await listed_paths(git, *finding, "-G^(<{7,}|>{7,})", base, tree))
    found = []
    for summary in fields:
        _, _, old, new, status = summary.split()
        path = [next(fields) for _ in range(2 if status.startswith("R") else 1)][-1]
        # A project whose files quote markers tells git to write longer ones.
        size = (await listed_paths(git, "check-attr", "-z", "conflict-marker-size", "--", path))[2]
        marker = f"(<|>)\\1{{{int(size if size.isdigit() else _MARKER_SIZE) - 1}}}(?: |\\r?$)"
        if await _lines(git, new, marker) - await _lines(git, old, marker):
            found.append(path)
    return found


async def markers_in_history(shell: WorktreeShell, tip: str, *known: str) -> Blocked | None:
    """Names a commit of `tip`, and of none of `known`, that adds conflict markers."""
    listing = await shell.outside.line("rev-list", "--parents", tip, "--not", *known)
    for commit, *parents in map(str.split, listing.splitlines()):
        # A merge may take markers from either parent.
        found = [{*await files_with_markers(shell.git, parent, commit)} for parent in parents]
        if files := sorted(set.intersection(*found) if found else ()):
            text = f"commit {commit[:10]} has conflict markers in {listed(files)}"
            return Blocked("conflict", text, files=files)
    return None


async def files_with_dividers(
    git: Git, tree: str, conflicted: Sequence[str], *sides: str
) -> list[str]:
    """Those of `conflicted` that have more `=======` or `|||||||` lines than both sides together.

    In any other file such a line is an underline, or part of a table.
    """
    found = []
    for path in conflicted:
        if dividers := await _lines(git, f"{tree}:{path}", _DIVIDER):
            for side in sides:
                dividers -= await _lines(git, f"{side}:{path}", _DIVIDER)
            found += [path] if dividers else []
    return found


async def _lines(git: Git, blob: str, beginning: str) -> Counter[bytes]:
    """How many lines begin so, by their first character. A missing blob has none."""
    _, content, _ = await git.attempt("cat-file", "blob", blob)
    return Counter(line[0][:1] for line in re.finditer(f"(?m)^{beginning}".encode(), content))


async def conflict(shell: WorktreeShell, target: TargetBranch, files: Sequence[str]) -> Blocked:
    """What to tell the user and the agent about these files."""
    named = files[:_LISTED_IN_A_PROMPT]
    newest = ("--literal-pathspecs", "log", "-20", "--no-merges", "--no-show-signature")
    span = f"{shell.ref}..{target.commit}"
    subjects = await shell.outside.run(*newest, "--reverse", "--format=%s", span, "--", *named)
    paragraphs = [
        f"craze is merging {target.name} into your branch, and these files have conflicts:"
        if is_merging(shell)
        else "These files have conflicts or conflict markers in them:",
        "\n".join(f"- {row_text(path, 500)}" for path in named),
        "Resolve each so that the intent of both sides is kept, and leave no conflict marker. Run "
        "`git add` on a file that is right as it is. Do not commit, and do not continue or abort "
        "the merge: craze concludes it when you finish.",
    ]
    if subjects:
        lines = (row_text(line, 500) for line in subjects.decode(errors="replace").splitlines())
        paragraphs += [f"The commits of {target.name} that changed them:", "\n".join(lines)]
    text = f"unresolved conflict in {listed(files)}"
    return Blocked("conflict", text, files=files, prompt="\n\n".join(paragraphs))


async def undo_merge(shell: WorktreeShell, before: str, tip: str, tree: str) -> str:
    """Go back from the commit `tip` and the staged files `tree` to the commit `before`.

    Returns the ref that keeps them. An edit or a commit that is newer than they are stays, or makes
    this fail.
    """
    with trio.move_on_after(UNDO_SECONDS, shield=True):
        await shell.git.run("merge", "--quit")
        ref = await back_up_tree(shell, tree, "A merge that was not resolved", tip, back_to=before)
        await shell.git.run("read-tree", "-m", "-u", "--no-recurse-submodules", tree, before)
        return ref
    raise Failure(f"git took more than {UNDO_SECONDS} s")

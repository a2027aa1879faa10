"""Making commits in a worktree, with the user's identity, hooks and signature.

`git commit` runs as the session, since hooks run the session's code. It never signs, since a
sandbox has no keys. `signed` then makes the same commits again outside, with a signature.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import trio

from craze.errors import Failure
from craze.system.terminal_text import row_text
from craze.system.units import listed
from craze.workspace.diffs.patch import SUBMODULE_MODE
from craze.workspace.git import Git, GitFailed, join_paths
from craze.workspace.landing.blocked import Blocked
from craze.workspace.landing.check_files import (
    changed_at,
    check_files,
)
from craze.workspace.landing.worktree_shell import WorktreeShell, listed_paths
from craze.workspace.worktrees.record import Worktree, source_checkout
from craze.workspace.worktrees.target import TargetBranch

UNDO_SECONDS = 60
_PERSON = re.compile(r"(.*) <(.*)> (-?\d+ [+-]\d+)")
_PATHS_FROM_STDIN = ("--pathspec-from-file=-", "--pathspec-file-nul")


async def user_identity(root: Path) -> dict[str, str]:
    """The author and committer that the user's git would name in `root`, as its variables."""
    roles = ("GIT_AUTHOR", "GIT_COMMITTER")
    given = {name: value for name, value in os.environ.items() if name.startswith(roles)}
    identity: dict[str, str] = {}
    for role in roles:
        ident = await Git(root, given).line_or_empty("var", f"{role}_IDENT")
        if not (person := _PERSON.match(ident)):
            raise Failure("git does not know who you are: set its user.name and user.email")
        identity |= {f"{role}_NAME": person[1], f"{role}_EMAIL": person[2]}
    return identity


async def user_hooks_path(worktree: Worktree) -> str:
    """The user's `core.hooksPath`, or nothing."""
    asking = ("config", "-z", "--type=path", "--show-scope", "--get-all", "core.hooksPath")
    fields = await listed_paths(Git(Path(worktree.path)), *asking)
    scoped = zip(fields[::2], fields[1::2], strict=True)
    folder = ["", *(path for scope, path in scoped if scope != "command")][-1]  # That one is ours.
    return _in_worktree_or_checkout(worktree, folder)


def _in_worktree_or_checkout(worktree: Worktree, folder: str) -> str:
    """A folder that git ignores, as husky's hooks, is only in the user's checkout."""
    if Path(worktree.path, folder).exists():
        return folder
    return os.path.normpath(source_checkout(worktree) / folder)


def hook_folders(hooks_path: str) -> tuple[str, ...]:
    """What a sandbox must let in for these hooks. Husky's `_` runs the scripts beside it."""
    folder = hooks_path.removesuffix("/_") if hooks_path.endswith("husky/_") else hooks_path
    return (folder,) if folder.startswith("/") else ()


async def stage_all(shell: WorktreeShell) -> None:
    """Stage every change that is not ignored or a check's. Raises `Blocked` if no commit can."""
    git, left_out = shell.git, [f":(exclude,literal){path}" for path in await check_files(shell)]
    listing = ("status", "--porcelain=v2", "-z", "--no-renames", "--untracked-files=all")
    for entry in await listed_paths(git, *listing, "--ignore-submodules=untracked"):
        if entry.startswith("? ") and entry.endswith("/"):
            raise _in_another_repository(entry[2:], "is a git repository of its own")
        if entry.startswith("1 "):
            _, _, state, _, staged_mode, mode, _, staged, path = entry.split(" ", 8)
            if state.startswith("S") and "M" in state:
                raise _in_another_repository(path, "is a submodule with uncommitted changes")
            is_moved = state.startswith("SC") and staged_mode == mode == SUBMODULE_MODE
            if is_moved and await _was_left_behind(git, path, staged):
                left_out.append(f":(exclude,literal){path}")
    paths = join_paths(map(os.fsencode, [".", *left_out]))
    await git.run("add", "--all", *_PATHS_FROM_STDIN, stdin=paths)


async def _was_left_behind(git: Git, submodule: str, recorded: str) -> bool:
    """Whether a merge moved a submodule's entry and not its checkout.

    Staging it would then move the entry back.
    """
    inside = replace(git, directory=git.directory / submodule)
    before_merge = await git.line_or_empty("rev-parse", "-q", "--verify", f"ORIG_HEAD:{submodule}")
    if before_merge == await inside.commit_of("HEAD"):
        return True
    if not await inside.is_ancestor("HEAD", recorded):
        return False
    raise Blocked(
        "conflict",
        f"the submodule {row_text(submodule)} is behind the commit that its branch records",
        files=[submodule],
        prompt=f"The submodule {row_text(submodule)} is behind the commit that your branch "
        "records. If you meant to move it back, `git add` it. If not, run `git submodule update`.",
    )


def _in_another_repository(path: str, what: str) -> Blocked:
    return Blocked("error", f"{row_text(path)} {what}, which a commit would lose", files=[path])


async def commit_staged(shell: WorktreeShell, message: str) -> None:
    """Run `git commit` with the hooks. Raises `Blocked` if one of them refuses."""
    draft = shell.state_dir / "COMMIT_EDITMSG"
    for may_retry in (True, False):
        drafted_at = changed_at(draft)
        ran = await shell.run_git_with_hooks(
            *("commit", "--quiet", "--no-gpg-sign", "--cleanup=whitespace", "--message", message)
        )
        if not ran.exit_code:
            return
        last_words = row_text(ran.output.rpartition("\n")[2])
        if ran.exit_code != 1:  # Whatever a hook's status, git gives 1 for it.
            raise GitFailed(f"git commit failed: {row_text(ran.output, 300)}")
        if changed_at(draft) != drafted_at:  # git drafts the message once pre-commit has passed.
            text = f"a hook refused the commit message; give another with -m: {last_words}"
            raise Blocked("message_refused", text.removesuffix(": "), output=ran.output)
        # A formatter fails the commit whose files it has just mended.
        if not (may_retry and await differing_files(shell)):
            break
        await stage_all(shell)
    raise Blocked(
        "hook_failed",
        f"the pre-commit hook failed: {last_words}".removesuffix(": "),
        output=ran.output,
        prompt="Your work could not be committed, because the repository's pre-commit hook failed. "
        "Fix the cause. Do not change or skip the hook. craze commits again when you finish. "
        + (f"The hook's output:\n\n{ran.output}" if ran.output else "The hook printed nothing."),
    )


async def differing_files(shell: WorktreeShell, *commit: str) -> list[str]:
    """The tracked files that are not as in `commit`, or else as in the index."""
    naming = ("diff", "-z", "--name-only", "--no-renames", "--ignore-submodules=all")
    return await listed_paths(shell.git, *naming, *commit, "--")


async def commit_to_build_on(git: Git, target: TargetBranch, tip: str, *, squash: bool) -> str:
    """The target's commit, or the later one of its upstream that `tip` has taken in.

    A squash onto the first would pass other people's commits off as the session's work. Raises
    `Blocked` if that cannot be avoided.
    """
    shared = await git.merge_base(f"{target.name}@{{upstream}}", tip)
    if not shared or await git.is_ancestor(shared, target.commit):
        return target.commit
    if await git.is_ancestor(target.commit, shared):
        return shared
    if not squash:
        return target.commit
    text = f"it has commits of {target.name}'s upstream, from which {target.name} has diverged"
    raise Blocked("target_diverged", f"{text}; pull first, or land with --no-squash")


async def squashed(shell: WorktreeShell, tip: str, onto: str, message: str) -> str:
    """A commit on `onto` with the files of `tip`, made with the hooks. The branch stays at `tip`.

    Hooks compare the index with `HEAD`, so the branch has to stand at `onto` while they run. If
    craze is killed meanwhile, all the work is still there, staged or in one commit.
    """
    await shell.back_up(tip)
    with trio.CancelScope(shield=True):
        await shell.git.run("update-ref", "-m", "craze: squash", shell.ref, onto, tip)
    try:
        await commit_staged(shell, message)
        return await shell.sync()
    finally:
        with trio.move_on_after(UNDO_SECONDS, shield=True):
            # A turn that began meanwhile may have committed here.
            await shell.back_up(left := await shell.sync())
            await shell.git.run("update-ref", "-m", "craze: squashed", shell.ref, tip, left)
            await shell.sync()


async def merged_onto(shell: WorktreeShell, tip: str, onto: str, message: str) -> str:
    """A commit with the files and history of `tip`, whose first parents lead to `onto`."""
    git = shell.outside
    line = (await git.line("rev-list", "--first-parent", "--parents", f"{onto}..{tip}")).split("\n")
    if line[-1].split()[1:2] == [onto]:
        return tip
    _, *parents = line[0].split()
    own = parents[0] if parents[1:] == [onto] else tip  # That merge is turned round, not repeated.
    making = ("commit-tree", f"{tip}^{{tree}}", "-p", onto, "-p", own)
    return (await git.run(*making, stdin=os.fsencode(f"{message}\n"))).decode().strip()


async def signed(shell: WorktreeShell, tip: str, since: str) -> str:
    """`tip`, with a signature on each unpushed commit after `since`, if the user signs commits."""
    # The worktree's git directory decides the config, and no program starts among its files.
    git = Git(shell.git_dir, shell.outside.variables)
    if await git.line("config", "--type=bool", "--default=false", "commit.gpgSign") != "true":
        return tip
    copies: dict[str, str] = {}
    oldest_first = ("rev-list", "--reverse", "--topo-order", "--parents")
    for line in (await git.line(*oldest_first, tip, "--not", since, "--remotes")).splitlines():
        commit, *parents = line.split()
        headers, _, message = (await git.run("cat-file", "commit", commit)).partition(b"\n\n")
        if b"\ngpgsig" not in headers or copies.keys() & parents:
            parents = [copies.get(parent, parent) for parent in parents]
            copies[commit] = await _signed_copy(git, commit, parents, headers, message)
    return copies.get(tip, tip)


async def _signed_copy(
    git: Git, commit: str, parents: Sequence[str], headers: bytes, message: bytes
) -> str:
    variables = dict(git.variables)
    if author := _PERSON.match(os.fsdecode(headers.partition(b"\nauthor ")[2])):
        names = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE")
        variables |= zip(names, author.groups(), strict=True)
    making = ("commit-tree", "-S", f"{commit}^{{tree}}", *(f"-p{parent}" for parent in parents))
    try:
        return (await Git(git.directory, variables).run(*making, stdin=message)).decode().strip()
    except GitFailed as failure:
        raise Failure(f"cannot sign the commit: {failure}") from None


async def sign_branch(shell: WorktreeShell, since: str) -> str:
    """Put the commits that `signed` makes on the branch, and return its tip."""
    tip = await shell.sync()
    if (copy := await signed(shell, tip, since)) != tip:
        await shell.back_up(tip)
        await shell.move_branch(copy, tip)
    return copy


async def new_files(shell: WorktreeShell) -> list[bytes]:
    """The files that git neither tracks nor ignores."""
    found = await shell.git.paths("ls-files", "-z", "--others", "--exclude-standard")
    return [path for path in found if not path.endswith(b"/")]


async def set_aside_check_files(shell: WorktreeShell) -> str:
    """Set aside the files that the session's checks left. Commit the session's work first."""
    return await set_aside(shell, [*map(os.fsencode, await check_files(shell))])


async def set_aside(shell: WorktreeShell, files: Sequence[bytes]) -> str:
    """Move a check's files to a backup ref, and return a line that says so, or nothing."""
    git = shell.git
    if not files:
        return ""
    with trio.move_on_after(UNDO_SECONDS, shield=True):
        tip, paths = await shell.sync(), join_paths(files)
        await git.run("--literal-pathspecs", "add", *_PATHS_FROM_STDIN, stdin=paths)
        tree = await git.line("write-tree")
        ref = await back_up_tree(shell, tree, "Files that the check left", tip, back_to=tip)
        restoring = ("--literal-pathspecs", "restore", f"--source={tip}", "--staged", "--worktree")
        await git.run(*restoring, *_PATHS_FROM_STDIN, stdin=paths)
        names = listed([os.fsdecode(path) for path in files], 3)
        return f"the check left {names}, which git does not ignore; moved to {ref}"
    raise Failure(f"git took more than {UNDO_SECONDS} s")


async def back_up_tree(
    shell: WorktreeShell, tree: str, subject: str, tip: str, *, back_to: str
) -> str:
    """Keep `tree` as a commit on `tip`, return its backup ref, and put the branch at `back_to`.

    A commit leaves a sandbox only by way of the branch. Each move of that fails if the agent has
    committed meanwhile, so no commit of its is dropped.
    """
    commit = await shell.git.line("commit-tree", "--no-gpg-sign", "-m", subject, "-p", tip, tree)
    await shell.git.run("update-ref", "-m", "craze", shell.ref, commit, tip)
    await shell.sync()
    ref = await shell.back_up(commit)
    await shell.git.run("update-ref", "-m", "craze", shell.ref, back_to, commit)
    await shell.sync()
    return ref


async def changed_files(git: Git, old: str, new: str) -> dict[str, bool]:
    """Each path that differs, and whether it is a submodule in `new`."""
    fields = await listed_paths(git, "diff-tree", "-r", "-z", old, new)
    summaries = zip(fields[1::2], fields[::2], strict=True)
    return {path: summary.split()[1] == SUBMODULE_MODE for path, summary in summaries}

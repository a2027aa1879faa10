"""What a session gets from those that it waited for: their files, and their last messages.

Their worktrees are not touched. Each one's files become a commit on no branch, and the merge of
those commits is where the new session's branch begins.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import trio

from craze.fleet.sessions import KnownSession, read_fleet
from craze.store.deferred import StartSession
from craze.store.index import saved_row
from craze.store.landings import landing_of
from craze.store.turn_results import ResultStore
from craze.system.ids import short_id
from craze.system.units import listed
from craze.tasks.deferred.rules import FinalFailure
from craze.tasks.session_sandbox import is_sandboxed, needs_sandbox
from craze.tasks.session_work import commit_message
from craze.tasks.trial_trees import TrialTrees, take_snapshot
from craze.workspace.git import Git
from craze.workspace.landing.commits import user_identity
from craze.workspace.repository import Repository, find_repository
from craze.workspace.worktrees.record import worktree_of
from craze.workspace.worktrees.target import TargetBranch
from protocol.frozen import frozen

MESSAGE_CHARS = 8000


def with_last_messages(prompt: str, after: Sequence[str]) -> str:
    """`prompt`, after the last message of each session in `after`. Raises `Failure`."""
    if not after:
        return prompt
    parts = ["This task follows other sessions, which have finished. Their last messages:"]
    for session_id in after:
        result, row = ResultStore(session_id).result(), saved_row(session_id)
        message = "\n\n".join(filter(None, (result.message, result.plan))) if result else ""
        if len(message) > MESSAGE_CHARS:
            rest = f"[… cut: `craze result {short_id(session_id)}` prints all of it]"
            message = f"{message[:MESSAGE_CHARS]}\n{rest}"
        quoted = [f"> {line}" for line in (message.strip() or "(none)").splitlines()]
        title = f" ({row.title})" if row and row.title else ""
        parts.append("\n".join([f"Session {short_id(session_id)}{title}:", *quoted]))
    return "\n\n".join([*parts, "Your task:", prompt])


@frozen
class CombinedFiles:
    commit: str = ""
    """Empty if the session starts from its base alone."""
    is_confined: bool = False
    """An isolated agent wrote some of them, so they must not run outside a sandbox."""


async def combined_files(start: StartSession, after: Sequence[str]) -> CombinedFiles:
    """Merge the work of `after` into the session's base. A conflict raises `FinalFailure`."""
    source = find_repository(start.workspace)
    if not (after and source and start.spec.worktree is not None):
        return CombinedFiles()
    git, fleet = Git(source.root), await trio.to_thread.run_sync(read_fleet)
    if not (base := await git.commit_of(start.spec.base or "HEAD")):
        return CombinedFiles()  # The host says what is wrong with the base.
    new: dict[str, KnownSession] = {}
    for session in filter(None, map(fleet.get, after)):
        if (commit := await _commit_of(session, source)) and not await git.is_ancestor(
            commit, base
        ):
            new[commit] = session
    confined = [session for session in new.values() if needs_sandbox(session)]
    # A job is another machine too, and many clusters allow no sandbox.
    is_confined = any(map(is_sandboxed, confined)) if start.spec.pool else bool(confined)
    tips = (await git.line("merge-base", "--independent", base, *new)).split()
    if len(tips) == 1:
        return CombinedFiles(tips[0], is_confined)
    owners = [session for session in (*confined, *new.values()) if worktree_of(session.id)]
    if not owners:
        raise FinalFailure(
            f"the checkout that its dependencies worked in is not on {start.spec.base}"
        )
    trees = TrialTrees(
        source.common_dir, TargetBranch("", base), owners[0], bool(confined), with_included=False
    )
    async with trees.open_merger() as merger:
        combination = await merger.combine(*new)
    if combination.conflicts:
        names = listed([session.short for session in new.values()])
        raise FinalFailure(
            f"merging the work of {names} conflicts in {listed(combination.conflicts)}"
        )
    return CombinedFiles(combination.commit, is_confined)


async def _commit_of(session: KnownSession, source: Repository) -> str:
    """A commit with the session's files, or `""` if it has none in the repository of `source`."""
    if (worktree := worktree_of(session.id)) is None:
        return await _commit_of_checkout(session, source)
    if Path(worktree.git_dir) != source.common_dir:
        return ""
    if not await trio.Path(worktree.path).is_dir() and (landing := landing_of(session.id)):
        return landing.commit
    git, snapshot = Git(source.common_dir), await take_snapshot(worktree, "", squash=True)
    if snapshot.marked:
        raise FinalFailure(f"{session.short} has conflict markers in {listed(snapshot.marked)}")
    tip = await git.line("rev-parse", "--verify", f"refs/heads/{worktree.branch}")
    return await _on_top_of(git, tip, snapshot.commit or tip, session)


async def _commit_of_checkout(session: KnownSession, source: Repository) -> str:
    """For a session without a worktree: its checkout as it is, if the session changed it."""
    checkout, results = find_repository(session.workspace), ResultStore(session.id)
    if checkout is None or checkout.common_dir != source.common_dir:
        return ""
    if not any(result.files for _, result in results.results_after(0)):
        return ""
    git = await Git.untrusted(checkout.root)
    head = await git.commit_of("HEAD")
    with tempfile.TemporaryDirectory() as folder:
        staging = git.with_variables(GIT_INDEX_FILE=f"{folder}/index")
        await staging.run("read-tree", head)
        await staging.run("add", "--all")
        tree = await staging.line("write-tree")
    return await _on_top_of(git, head, tree, session)


async def _on_top_of(git: Git, parent: str, files: str, session: KnownSession) -> str:
    """A commit with the tree of `files`, dated as its parent.

    So each dependent gets the same commit, and their own work merges later without a conflict.
    """
    tree = await git.line("rev-parse", f"{files}^{{tree}}")
    if tree == await git.line("rev-parse", f"{parent}^{{tree}}"):
        return parent
    date = await git.line("show", "--no-patch", "--no-show-signature", "--format=%cI", parent)
    identity = await user_identity(git.directory)
    dated = git.with_variables(**identity, GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)
    message = commit_message(session)
    return await dated.line("commit-tree", "--no-gpg-sign", "-m", message, "-p", parent, tree)

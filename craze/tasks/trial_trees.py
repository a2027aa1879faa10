"""The git side of a trial landing: snapshots of sessions' work, merged and checked in scratch.

One scratch worktree does all the merging. Each run of a check gets a fresh one, with its own
setup, so that neither the dependencies nor the build output of one combination reach the next.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path

from craze.errors import Failure
from craze.fleet.sessions import KnownSession
from craze.store.config import load_config
from craze.store.process_groups import GroupFile
from craze.system.ids import host_id
from craze.tasks.session_sandbox import open_sandbox_of, open_shell
from craze.tasks.work_access import worktree_to_work_in
from craze.workspace.git import NO_FETCH, Git, GitFailed
from craze.workspace.landing.commits import user_identity
from craze.workspace.landing.merging import PLAIN_MERGE, files_with_markers, unmerged_files
from craze.workspace.landing.worktree_shell import WorktreeShell
from craze.workspace.repository import real_path
from craze.workspace.shell import Confine
from craze.workspace.worktrees.creation import create_worktree
from craze.workspace.worktrees.own_work import open_own_work
from craze.workspace.worktrees.record import Worktree, save_record, source_checkout
from craze.workspace.worktrees.scratch import open_scratch
from craze.workspace.worktrees.target import TargetBranch
from protocol.frozen import frozen


@frozen
class WorkSnapshot:
    commit: str
    """A commit on no branch, with the worktree's files. Empty if the target has them all."""
    marked: tuple[str, ...]
    """The files that have conflict markers."""
    notice: str


async def take_snapshot(worktree: Worktree, into: str, *, squash: bool) -> WorkSnapshot:
    """Record a worktree's files, committed or not. It only adds objects. Raises `Failure`.

    The commit's parents are those that a landing would bring to the target.
    """
    git_dir = Path(worktree.git_dir)
    async with open_own_work(worktree, into, objects=git_dir / "objects", as_stored=True) as work:
        if not await work.comparison.changes():
            return WorkSnapshot("", (), work.notice)
    git, tree = Git(git_dir, {**NO_FETCH, **await user_identity(git_dir)}), work.comparison.new
    parents = ("-p", work.base) if squash else ("-p", work.base, "-p", worktree.branch)
    commit = await git.line("commit-tree", "--no-gpg-sign", "-m", worktree.name, *parents, tree)
    with_attributes = git.with_variables(GIT_DIR=worktree.git_dir, GIT_WORK_TREE=worktree.path)
    marked = await files_with_markers(with_attributes, work.base, tree)
    return WorkSnapshot(commit, tuple(marked), work.notice)


@frozen
class Combination:
    commit: str = ""
    """Empty after a conflict."""
    conflicts: tuple[str, ...] = ()


@frozen
class CheckCommand:
    command: str
    folder: Path
    """Where it runs, relative to the worktree's root."""


@frozen
class FailedCheck:
    check: CheckCommand
    output: str
    exit_code: int | None = None
    """None if the worktree could not be made or set up, so that the check did not run."""


@frozen
class TrialTrees:
    """Each method raises `Failure`."""

    git_dir: Path
    target: TargetBranch
    runs_as: KnownSession
    """The session whose sandbox, if it has one, confines all that runs."""
    is_sandboxed: bool
    with_included: bool

    @property
    def _source(self) -> Path:
        return source_checkout(worktree_to_work_in(self.runs_as))

    @asynccontextmanager
    async def open_merger(self) -> AsyncIterator["Merger"]:
        async with self._open(self.target.commit, is_set_up=False) as shell:
            yield Merger(shell, self.target)

    async def run(self, commit: str, checks: Sequence[CheckCommand]) -> FailedCheck | None:
        """Run the checks on `commit`, up to the first that fails."""
        async with AsyncExitStack() as stack:
            try:
                shell = await stack.enter_async_context(self._open(commit, is_set_up=True))
            except Failure as failure:  # A session's work can break the setup too.
                return FailedCheck(checks[0], str(failure))
            for check in checks:
                folder = shell.root / check.folder
                is_there = folder.is_dir() and real_path(folder) == folder
                ran = await shell.run(check.command, folder if is_there else shell.root)
                if ran.exit_code:
                    return FailedCheck(check, ran.output, ran.exit_code)
        return None

    @asynccontextmanager
    async def _open(self, commit: str, *, is_set_up: bool) -> AsyncIterator[WorktreeShell]:
        async def create(scratch_id: str) -> Worktree:
            worktree, _ = await create_worktree(
                str(self._source),
                scratch_id,
                name=scratch_id,
                base=commit,
                setup=load_config().worktree_setup if is_set_up else "",
                with_included=self.with_included and is_set_up,
                watcher=GroupFile(host_id()),
                confined=self._confined if self.is_sandboxed else None,
            )
            if not is_set_up:  # Without ports it gets no teardown, and it has had no setup.
                save_record(worktree := replace(worktree, port=0))
            return worktree

        async with open_scratch(create) as worktree, open_shell(self.runs_as, worktree) as shell:
            yield shell

    @asynccontextmanager
    async def _confined(self, path: Path) -> AsyncIterator[Confine]:
        # Setup commands copy from `CRAZE_SOURCE`.
        source = (str(self._source),) if self.with_included else ()
        async with open_sandbox_of(self.runs_as, path, source) as sandbox:
            assert sandbox
            yield sandbox.confine


class Merger:
    """Merges snapshots into the target, one after another, as landings would."""

    def __init__(self, shell: WorktreeShell, target: TargetBranch) -> None:
        self._shell = shell
        self._made: dict[tuple[str, ...], Combination] = {(): Combination(target.commit)}

    async def combine(self, *commits: str) -> Combination:
        if commits not in self._made:
            before = await self.combine(*commits[:-1])
            is_stuck = not before.commit
            self._made[commits] = before if is_stuck else await self._merge(before, commits[-1])
        return self._made[commits]

    async def _merge(self, before: Combination, commit: str) -> Combination:
        git = self._shell.git.with_settings({"rerere.enabled": "false"})
        await git.run("reset", "--quiet", "--hard", "--no-recurse-submodules", before.commit)
        try:
            await git.run(*PLAIN_MERGE, "-m", "A trial landing", commit)
        except GitFailed:
            if files := await unmerged_files(self._shell):
                return Combination(conflicts=tuple(files))
            raise
        return Combination(await self._shell.sync())

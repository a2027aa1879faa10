"""Running commands and git in a worktree as its session would: in its sandbox, if it has one.

Whatever reads or writes the worktree's files can run the session's code, as a hook, a filter or a
merge driver, so it goes through `git` or `run`. `outside` is for objects and refs alone.
"""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from pathlib import Path

from craze.system.child import GroupWatcher
from craze.workspace.git import NO_FETCH, Git
from craze.workspace.landing.blocked import Blocked
from craze.workspace.sandbox.confinement import Sandbox
from craze.workspace.sandbox.private_git import has_private_git
from craze.workspace.shell import Confine, ShellResult, run_shell
from craze.workspace.worktrees.record import Worktree, checkout_of
from protocol.frozen import frozen

# Whoever started craze may have been a git hook, whose variables name another repository.
_OF_ANOTHER_REPOSITORY = "GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_PREFIX"
_NO_UPKEEP = ("-c", "gc.auto=0", "-c", "maintenance.auto=false")


@frozen
class _ConfinedGit(Git):
    confine: Confine = field(default=list)

    def _command(self, arguments: Sequence[str]) -> list[str]:
        return self.confine(super()._command([*_NO_UPKEEP, *arguments]))


@frozen(kw_only=True)
class WorktreeShell:
    """Each method raises `Failure`."""

    worktree: Worktree
    git_dir: Path
    """The worktree's real git directory."""
    sandbox: Sandbox | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    """What the session's own commands get, such as its ports."""
    identity: Mapping[str, str] = field(default_factory=dict)
    """The user's name and address, as git's variables."""
    git_variables: Mapping[str, str] = field(default_factory=dict)
    """More variables for `git`."""
    hooks_path: str = ""
    """The user's `core.hooksPath`, which a sandbox does not see if it is in the global config."""
    watcher: GroupWatcher | None = None

    @property
    def root(self) -> Path:
        return Path(self.worktree.path)

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.worktree.branch}"

    @property
    def state_dir(self) -> Path:
        """Where the session's git keeps `MERGE_HEAD` and its like. Read no file in it."""
        private = self.sandbox.git if self.sandbox else None
        return private.own_dir if private else self.git_dir

    @property
    def git(self) -> Git:
        """The session's git, without hooks. Call `sync` after it has moved the branch."""
        confine = _with_whole_worktree(self.sandbox, self.root).confine if self.sandbox else list
        return _ConfinedGit(self.root, {**self.identity, **self.git_variables}, confine)

    @property
    def outside(self) -> Git:
        """The user's git, in the repository's own directory and with no files to look at."""
        return Git(Path(self.worktree.git_dir), {**NO_FETCH, **self.identity})

    async def run(self, command: str, directory: Path | None = None) -> ShellResult:
        return await run_shell(
            f"unset {_OF_ANOTHER_REPOSITORY}; {command}",
            directory or self.root,
            variables=self.variables,
            confine=self.sandbox.confine if self.sandbox else list,
            watcher=self.watcher,
        )

    async def run_git_with_hooks(self, *arguments: str) -> ShellResult:
        hooks = ("-c", f"core.hooksPath={self.hooks_path}") if self.hooks_path else ()
        variables = (f"{name}={value}" for name, value in self.identity.items())
        return await self.run(
            shlex.join(["env", *variables, "git", *hooks, *_NO_UPKEEP, *arguments])
        )

    async def sync(self) -> str:
        """Make a sandbox's branch and the real one agree, and return their commit."""
        if self.sandbox:
            await self.sandbox.sync_branch()
            if notice := self.sandbox.take_branch_notice():
                raise Blocked("unsettled", notice)
        return await self.outside.line("rev-parse", "--verify", self.ref)

    async def move_branch(self, new: str, old: str) -> None:
        """Point the branch at another commit, and leave the files. Fails unless it is at `old`."""
        await self.outside.run("update-ref", "-m", "craze", self.ref, new, old)
        await self.sync()

    async def back_up(self, commit: str) -> str:
        """Keep `commit` until the worktree is removed, and return the ref that does so."""
        ref = f"{self.worktree.backups}/{commit[:12]}"
        await self.outside.run("update-ref", ref, commit)
        return ref


def _with_whole_worktree(sandbox: Sandbox, root: Path) -> Sandbox:
    """The agent cannot write tracked hooks, but a merge may have to."""
    rules = {
        path: rule
        for path, rule in sandbox.policy.rules.items()
        if not (rule.access == "read" and root in path.parents and path.name != ".git")
    }
    policy = replace(sandbox.policy, rules=rules)
    return replace(sandbox, folders=replace(sandbox.folders, policy=policy))


def has_had_sandbox(worktree: Worktree) -> bool:
    """Whether a sandboxed agent has worked there. The first release's records do not say."""
    checkout = checkout_of(worktree)
    return worktree.sandboxed or bool(checkout and has_private_git(checkout.git_dir))


async def listed_paths(git: Git, *arguments: str) -> list[str]:
    """The output of a command that was given `-z`, as text."""
    return [os.fsdecode(path) for path in await git.paths(*arguments)]

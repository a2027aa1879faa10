"""Pushing a session's branch, without losing anybody's commits or publishing what must not be.

Two refs beside the worktree's backups remember whose the forge's commits are. `pushed/NAME` is the
commit that craze last pushed. `theirs` is the newest one that it found there and had not pushed.
Only if the forge's branch is at the first, and the session has the second, may a push replace it.
"""

import shlex
from dataclasses import replace
from typing import Self

from craze.forge.git_remote import GitRemote, RefUpdate
from craze.forge.push_check import Objection, PendingPush
from craze.forge.secret_scan import SecretScanner
from craze.system.terminal_text import row_text
from craze.tasks.session_work import SessionWork
from craze.workspace.landing.blocked import Blocked
from craze.workspace.landing.commits import sign_branch
from craze.workspace.landing.merging import is_merging, markers_in_history
from craze.workspace.worktrees.target import TargetBranch
from protocol.frozen import frozen


class PushGuard:
    """Decides what may be pushed, and sends it. The runner has a stricter one."""

    def __init__(self, scanner: SecretScanner) -> None:
        self.scanner = scanner

    async def objection(self, push: PendingPush) -> Objection | None:
        """Why these commits must not go. If their squash has no such fault, that goes instead."""
        return await push.objection(self.scanner)

    async def approve(self, push: PendingPush) -> None:
        """The last word on the very commit that is to be sent. Raises `Blocked`."""

    async def send(self, remote: GitRemote, update: RefUpdate) -> None:
        await remote.push(update)


@frozen(kw_only=True)
class ForgeBranch:
    """The forge's copy of a session's branch. Methods raise `Blocked` or another `Failure`."""

    work: SessionWork
    remote: GitRemote
    target: TargetBranch
    base: str
    """The target's commit on the forge."""
    name: str = ""
    """Its name on the forge. That of the worktree's branch is tried, if none is given."""
    commit: str = ""
    """Where the forge has the branch, or nothing."""
    pushed: str = ""
    """The commit that craze last pushed to it, or nothing."""

    async def found(self) -> Self:
        """Fill in the last three fields.

        Two sessions, or two people, easily give their branches one name. If the forge has another's
        work under it, this branch gets the session's id as well.
        """
        git, own_name = self.work.shell.outside, self.name or self.work.shell.worktree.branch
        names = (own_name, f"{own_name}-{self.work.session.short}")
        for name in names:
            if pushed := await git.commit_of(self._ref(f"pushed/{name}")):
                return replace(self, name=name, commit=await self.remote.fetch(name), pushed=pushed)
        for name in names:
            if not (commit := await self.remote.fetch(name)) or await self.shares_work(commit):
                return replace(self, name=name, commit=commit)
        raise Blocked("push_failed", f"the forge has other work on {' and on '.join(names)}")

    async def take_in(self) -> None:
        """Merge in the commits that others have pushed. A conflict goes to the agent."""
        work, git = self.work, self.work.shell.outside
        if not self.commit:
            return
        await self.remote.track(self.name, self.commit)
        if self.commit != self.pushed:
            await git.run("update-ref", self._ref("theirs"), self.commit)
        theirs = await git.commit_of(self._ref("theirs"))
        if not theirs or await git.is_ancestor(theirs, work.shell.ref):
            return
        incoming = TargetBranch(f"{self.remote.name or 'forge'}/{self.name}", self.commit)

        async def merge() -> None:
            await work.commit(incoming if is_merging(work.shell) else self.target)
            await work.bring_in(incoming)

        await work.with_rounds(merge)
        work.notes.append(f"the commits that were pushed to {self.name} are merged in")

    async def push(self, guard: PushGuard) -> str:
        """Push the session's branch, and return its commit. Call `take_in` first."""
        shell, git = self.work.shell, self.work.shell.outside
        if await shell.sync() == self.commit:  # A killed run may not have noted its push.
            await git.run("update-ref", self._ref(f"pushed/{self.name}"), self.commit)
            return self.commit
        await self._leave_out_what_must_not_go(guard)
        tip = await sign_branch(shell, self.target.commit)
        await guard.approve(PendingPush(git, tip, self._published))
        await self._run_hook(tip, guard.scanner)
        self.work.report(f"pushing {self.name}")
        is_rewritten = self.commit and not await git.is_ancestor(self.commit, tip)
        replaced = self.commit if is_rewritten and self.commit == self.pushed else ""
        await guard.send(self.remote, RefUpdate(tip, f"refs/heads/{self.name}", replaced))
        await git.run("update-ref", self._ref(f"pushed/{self.name}"), tip)
        await self.remote.track(self.name, tip)
        return tip

    async def was_ever_pushed(self) -> bool:
        """Whether the forge has the branch, or the clone remembers that it had."""
        tracking = ("for-each-ref", f"refs/remotes/*/{self.name}")
        return bool(self.commit or self.pushed or await self.work.shell.outside.line(*tracking))

    async def shares_work(self, commit: str) -> bool:
        """Whether `commit` is, or builds on, a commit that the session made or once had."""
        git, ref = self.work.shell.outside, self.work.shell.ref
        if commit and commit in (self.commit, self.pushed):  # Gitea may not know a pull's commit.
            return True
        if not await git.commit_of(commit):
            return False
        if self.pushed and await git.is_ancestor(self.pushed, commit):  # The base may have it too.
            return True
        known = ("--not", self.target.commit, self.base)
        beyond = await git.line("rev-list", commit, *known)
        own = await git.line("rev-list", ref, *known)
        earlier = await git.line("rev-list", "--walk-reflogs", ref, "--")
        return not {*beyond.split()}.isdisjoint([*own.split(), *earlier.split()])

    async def _leave_out_what_must_not_go(self, guard: PushGuard) -> None:
        """If only an earlier commit has a key or markers, squash the unpushed commits."""
        shell, git = self.work.shell, self.work.shell.outside
        tip = await shell.sync()
        if (first := await self._objection(tip, guard)) is None:
            return
        walk = ("rev-list", "--boundary", tip, "--not", self.target.commit, *self._published)
        edges = [line[1:] for line in (await git.line(*walk)).split() if line.startswith("-")]
        if not edges:
            raise first
        parents = (await git.line("merge-base", "--independent", *edges)).split()
        making = ("commit-tree", f"{tip}^{{tree}}", *(f"-p{parent}" for parent in parents))
        commit = (await git.run(*making, stdin=f"{self.work.message}\n".encode())).decode().strip()
        if remaining := await self._objection(commit, guard):
            raise remaining
        kept = await shell.back_up(tip)
        await shell.move_branch(commit, tip)
        self.work.notes.append(f"its new commits were squashed, since {first}; {kept} keeps them")

    async def _objection(self, commit: str, guard: PushGuard) -> Blocked | None:
        shell = self.work.shell
        if found := await guard.objection(PendingPush(shell.outside, commit, self._published)):
            return Blocked("secret" if found.leaking else "push_failed", found.why)
        return await markers_in_history(shell, commit, *self._published)

    async def _run_hook(self, tip: str, scanner: SecretScanner) -> None:
        """Run `pre-push` as the session. The push itself needs the user's keys, so it runs none."""
        shell, url = self.work.shell, self.remote.url
        hooks = ("-c", f"core.hooksPath={shell.hooks_path}") if shell.hooks_path else ()
        finding = shlex.join(["git", *hooks, "rev-parse", "--git-path", "hooks/pre-push"])
        update = f"{shell.ref} {tip} refs/heads/{self.name} {self.commit or '0' * len(tip)}"
        ran = await shell.run(
            f'hook=$({finding}) && if test -x "$hook"; then '
            f'echo {shlex.quote(update)} | "$hook" {shlex.join([self.remote.name or url, url])}; fi'
        )
        if ran.exit_code:
            output = scanner.cleaned(ran.output, "The output")
            last_words = row_text(output.rpartition("\n")[2])
            text = f"the pre-push hook failed: {last_words}".removesuffix(": ")
            raise Blocked("hook_failed", text, output=output)

    @property
    def _published(self) -> list[str]:
        return [*filter(None, [self.base, self.commit])]

    def _ref(self, name: str) -> str:
        return f"{self.work.shell.worktree.backups}/{name}"

"""A session's work in its worktree, while craze commits it, merges into it or lands it.

Each step starts from what git has on disk, never from what an earlier step did. So the same steps
serve a first try, a try after the agent's round, and a rerun after a crash.

Anybody may prompt the session meanwhile. So a step first reads what it will act on, then calls
`require_no_turn`, and then acts only on what it read, in a way that fails if that has changed.
"""

import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Self, TypeVar

import trio

from actors import Latest
from craze.agents.known_keys import key_redactor
from craze.client.follow.context import Deadline, FollowContext
from craze.client.follow.send import send_and_follow
from craze.errors import Failure
from craze.fleet.sessions import KnownSession
from craze.store.config import load_config
from craze.store.process_groups import reap_dead_hosts
from craze.store.turn_results import ResultStore
from craze.system.terminal_text import row_text
from craze.tasks.bring_home import (
    exchange_work,
    run_setup_once,
    settle_there,
)
from craze.tasks.remote_commands import locator_of, newer_work_there
from craze.tasks.session_sandbox import needs_sandbox, open_shell, sandbox_advice, try_sandbox
from craze.tasks.work_access import (
    OnProgress,
    is_caller,
    require_idle,
    wait_for_lock,
    worktree_to_work_in,
)
from craze.workspace.landing.blocked import Blocked, BlockReason
from craze.workspace.landing.commits import (
    commit_staged,
    set_aside_check_files,
    stage_all,
)
from craze.workspace.landing.merging import (
    conflict,
    files_with_dividers,
    files_with_markers,
    is_merging,
    merge_subject,
    merge_target,
    require_own_branch,
    undo_merge,
    unmerged_files,
    untouched_conflicts,
)
from craze.workspace.landing.worktree_shell import WorktreeShell
from craze.workspace.worktrees.creation import update_submodules
from craze.workspace.worktrees.ports import prepare_for_session
from craze.workspace.worktrees.target import TargetBranch
from protocol.errors import ExpectedError
from protocol.frozen import frozen

T = TypeVar("T")
ROUNDS = 3
"""How many times one command sends the work back to its session."""
TRIES = 5
"""How many times a command starts over because the target or the files changed under it."""
TRAILER = "Craze-Session"
_FAILED_COMMANDS = ("check_failed", "hook_failed", "message_refused")
_FAILURES_OF_GIT = ("error", "hook_failed", "message_refused")
"""A turn can cause these, as by committing what craze was about to commit."""
_SUBJECT_CELLS = 72


@frozen(kw_only=True)
class WorkResult:
    """What the results of a sync, a landing and a pull request share. It is also their JSON."""

    session: str
    short: str
    target: str = ""
    rounds: int = 0
    """How many times the work went back to the session."""
    reason: BlockReason | None = None
    """Why it failed. The next three fields say more."""
    error: str = ""
    files: tuple[str, ...] = ()
    output: str = ""
    notes: tuple[str, ...] = ()

    @property
    def line(self) -> str:
        """The outcome in one line."""
        raise NotImplementedError

    def failed_with(self, error: ExpectedError) -> Self:
        blocked = Blocked.of(error)
        return replace(
            self,
            reason=blocked.reason,
            error=str(error),
            files=blocked.files,
            output=blocked.output,
        )

    def after(self, work: "SessionWork | None") -> Self:
        """This result with the rounds and notes of `work`, and with keys redacted."""
        if work is None:
            return self
        notes = tuple(work.notes)
        if work.shell.sandbox and self.reason in _FAILED_COMMANDS:
            notes += (sandbox_advice(work.session),)
        return work.redactor.within(replace(self, rounds=work.rounds, notes=notes))


class StartOver(Exception):
    """Something changed during a try. The text says what."""


class SessionWork:
    """Each method raises `Blocked` or another `Failure`."""

    def __init__(
        self, session: KnownSession, shell: WorktreeShell, message: str, report: OnProgress
    ) -> None:
        self.session, self.shell, self.report = session, shell, report
        self.rounds = 0
        self.notes: list[str] = []
        self.redactor = key_redactor(load_config(), os.environ)
        self.message = self.redactor.text(commit_message(session, message))
        self._unresolved: _UnresolvedMerge | None = None
        self._own_turns = 0
        self._turns_before_try = 0

    async def with_rounds(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Run `attempt`. While it fails in a way that the agent can mend, ask it and try again.

        An agent that runs this for its own work is not asked, since its turn is waiting for us.
        """
        try:
            while True:
                await require_idle(self.session)
                if self.session.copy:
                    await exchange_work(self.session.id, self.notes.append, self.shell, whole=True)
                await self.shell.sync()
                await require_own_branch(self.shell)
                try:
                    return await self._until_settled(attempt)
                except Blocked as blocked:
                    if not blocked.prompt or self.rounds == ROUNDS or is_caller(self.session):
                        raise
                    await self._send_back(blocked)
        except Blocked as blocked:
            if self._unresolved and blocked.reason in ("conflict", "agent_failed", "hook_failed"):
                await self._give_up(self._unresolved)
            raise

    async def require_no_turn(self) -> None:
        """Raises `Blocked` if a turn is running, and `StartOver` if one ran during this try."""
        await self._require_no_turn_since(self._turns_before_try)

    async def require_current_copy(self) -> None:
        """As `require_no_turn`, for a turn on another machine, which leaves no trace here."""
        if self.session.copy and await newer_work_there(self.session.id):
            await exchange_work(self.session.id, self.notes.append, self.shell, whole=True)
            await self.shell.sync()
            raise StartOver(f"its files changed on {self.session.copy.machine}")

    async def commit(self, target: TargetBranch) -> bool:
        """Commit what is uncommitted, which concludes a merge. False if there was nothing.

        Conflict markers are refused, also those that are committed already.
        """
        shell, git = self.shell, self.shell.git
        incoming = [await git.commit_of("MERGE_HEAD")] if is_merging(shell) else []
        if incoming and not self._unresolved:
            self._unresolved = _UnresolvedMerge(await shell.sync(), await unmerged_files(shell))
        if untouched := await untouched_conflicts(shell):
            raise await conflict(shell, target, untouched)
        await stage_all(shell)
        tree = await git.line("write-tree")
        await require_idle(self.session)  # A turn that began meanwhile would be staged in part.
        await self._refuse_markers(tree, target, incoming)
        is_needed = bool(incoming) or tree != await git.line("rev-parse", "HEAD^{tree}")
        if incoming:
            await self._conclude_merge(target)
        elif is_needed:
            self.report("committing")
            await commit_staged(shell, self.message)
        self._unresolved = None
        if note := await set_aside_check_files(shell):
            self.notes.append(note)
        return is_needed

    async def bring_in(self, target: TargetBranch) -> str:
        """Merge the target into the committed work, and return the branch's new commit."""
        tip = await self.shell.sync()
        await update_submodules(self.shell.worktree)  # An earlier merge may have moved them.
        if await self.shell.outside.is_ancestor(target.commit, tip):
            return tip
        self.report(f"merging {target.name}")
        try:
            await merge_target(self.shell, target)
        except Blocked as blocked:
            if blocked.reason == "conflict":
                self._unresolved = _UnresolvedMerge(tip, blocked.files, self._turns_before_try)
            raise
        merged = await self.shell.sync()
        await update_submodules(self.shell.worktree)
        return merged

    async def _until_settled(self, attempt: Callable[[], Awaitable[T]]) -> T:
        for _ in range(TRIES):
            self._turns_before_try = self._other_turns()
            try:
                try:
                    return await attempt()
                except Failure as failure:
                    if Blocked.of(failure).reason in _FAILURES_OF_GIT:
                        await self.require_no_turn()
                    raise
            except StartOver as change:
                self.report(f"{change}; starting over")
                latest = str(change)
        raise Blocked("unsettled", f"{latest}, and {TRIES} tries did not settle it")

    def _other_turns(self) -> int:
        """How many turns have ended, less the rounds of this command."""
        return ResultStore(self.session.id).state().count - self._own_turns

    async def _require_no_turn_since(self, turns: int) -> None:
        await require_idle(self.session)
        if self._other_turns() > turns:
            raise StartOver("the session ran a turn")

    async def _give_up(self, merge: "_UnresolvedMerge") -> None:
        """Undo the merge, unless uncommitted work or that of another turn could go with it."""
        shell = self.shell
        if merge.turns_before is not None:
            try:
                await self._require_no_turn_since(merge.turns_before)  # Staging hides conflicts.
                await shell.git.run("add", "--all")
                tip, tree = await shell.sync(), await shell.git.line("write-tree")
                await self._require_no_turn_since(merge.turns_before)
                kept = await undo_merge(shell, merge.before, tip, tree)
                self.notes.append(f"the merge was undone; {kept} keeps the attempt")
            except (Failure, StartOver) as why:
                self.notes.append(f"the merge was not undone: {why}")
        if is_merging(shell):
            self.notes.append("the merge is still under way; once it is resolved, try again")

    async def _refuse_markers(self, tree: str, target: TargetBranch, incoming: list[str]) -> None:
        git = self.shell.git
        base = await git.merge_base(target.commit, "HEAD", *incoming) or target.commit
        marked = await files_with_markers(git, base, tree)
        if merge := self._unresolved:
            marked += await files_with_dividers(git, tree, merge.files, merge.before, base)
        if marked:
            raise await conflict(self.shell, target, sorted(set(marked)))

    async def _conclude_merge(self, target: TargetBranch) -> None:
        self.report("concluding the merge")
        try:
            await commit_staged(self.shell, merge_subject(self.shell, target))
        except Blocked as blocked:
            if blocked.reason != "message_refused":
                raise
            await commit_staged(self.shell, self.message)  # The user can choose this one.

    async def _send_back(self, blocked: Blocked) -> None:
        self.rounds += 1
        cause = self.redactor.text(str(blocked))
        self.report(f"{cause}; sent back to the session (round {self.rounds} of {ROUNDS})")
        try:
            context = FollowContext(locator_of(self.session), Deadline(Latest(0)))
            if self.session.copy:
                await exchange_work(self.session.id, self.notes.append, self.shell, whole=True)
            result = await send_and_follow(
                context, self.session.id, self.redactor.text(blocked.prompt)
            )
        except ExpectedError as error:
            why = str(error)
        else:
            self._own_turns += result.status != "dropped"
            if result.status == "completed":
                return
            if ask := result.ask:
                text = f"it asks: {ask.summary}; answer with `{ask.answer}`, and try again"
                raise Blocked("needs_input", text, files=blocked.files)
            why = row_text(result.error or f"the turn was {result.status}")
        text = f"{cause}, and the agent could not work on it: {why}"
        raise Blocked("agent_failed", text, files=blocked.files, output=blocked.output)


@frozen
class _UnresolvedMerge:
    before: str
    """The branch's commit before the merge."""
    files: Sequence[str]
    turns_before: int | None = None
    """If this command began it, with all the work committed: how many other turns had ended."""


@asynccontextmanager
async def open_work(
    session: KnownSession, report: OnProgress, message: str = ""
) -> AsyncIterator[SessionWork]:
    """Take the session's worktree for the length of the block. Its agent is not started."""
    worktree = worktree_to_work_in(session)
    with await wait_for_lock(f"work-{session.id}", session, report):
        await require_idle(session)
        await trio.to_thread.run_sync(reap_dead_hosts)  # A killed landing leaves its check running.
        if session.copy and not worktree.sandboxed:
            await try_sandbox(session)  # Or the record would claim a sandbox that never started.
        await prepare_for_session(worktree.path, is_sandboxed=needs_sandbox(session))
        async with open_shell(session, worktree_to_work_in(session)) as shell:
            work = SessionWork(session, shell, message, report)
            if not session.copy:
                yield work
                return
            try:
                await run_setup_once(session.id, shell, report)
            except Failure as failure:
                if shell.sandbox:
                    raise Failure(f"{failure}; {sandbox_advice(session)}") from None
                raise
            try:
                yield work
            except ExpectedError:
                await settle_there(shell, work.notes.append)
                raise
            await settle_there(shell, work.notes.append)


def commit_message(session: KnownSession, given: str = "") -> str:
    """`given`, or else the session's title, and then a trailer that names the session."""
    text = given.strip() or row_text(session.title, _SUBJECT_CELLS) or f"Work of {session.short}"
    ends_in_trailers = re.search(r"\n\n([\w-]+: .*\n?)+\Z", text)
    return text + ("\n" if ends_in_trailers else "\n\n") + f"{TRAILER}: {session.id}"

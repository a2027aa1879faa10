"""Commits, syncs and publishes an assignment's work, as `craze sync` and `craze pr` do.

The runner adds only its own terms: the forge's base as the target, and a guard on each push.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from craze.forge.connections import PullRoute
from craze.forge.description import PublicText, WorkAccount
from craze.forge.git_remote import GitRemote, RefUpdate
from craze.forge.push_check import Objection, PendingPush
from craze.runner import approvals, sessions
from craze.runner.context import RunnerContext
from craze.runner.leases import LeaseKeeper
from craze.runner.record import AssignmentStore
from craze.tasks.pull_request import PullOpener, PullResult, PullTerms
from craze.tasks.push import ForgeBranch, PushGuard
from craze.tasks.session_work import SessionWork, open_work
from craze.tasks.sync import merge_in
from craze.workspace.landing.blocked import Blocked
from craze.workspace.worktrees.target import TargetBranch
from protocol.control.results import CheckReport
from protocol.frozen import frozen


class PushHeld(Blocked):
    """The push waits for a member. The record has its id, and its notice in the outbox."""


@frozen
class AssignmentWork:
    """An assignment's worktree. Methods raise `Blocked`, or an error of the forge."""

    context: RunnerContext
    store: AssignmentStore
    lease: LeaseKeeper
    work: SessionWork
    public: PublicText
    base: TargetBranch

    async def commit(self) -> str:
        """Commit what is uncommitted, and return the branch's commit."""
        await self.work.with_rounds(partial(self.work.commit, self.base))
        return await self.work.shell.sync()

    async def is_unpublished(self, tip: str) -> bool:
        is_in_base = await self.work.shell.outside.is_ancestor(tip, self.base.commit)
        return tip != self.store.record.commit and not is_in_base

    async def take_in_pushes(self) -> None:
        """Merge in what others have pushed to the branch."""
        branch = await ForgeBranch(
            work=self.work,
            remote=self.context.remote,
            target=self.base,
            base=self.base.commit,
            name=self.store.record.branch,
        ).found()
        await branch.take_in()
        if await self.work.shell.sync() == branch.commit:
            await self.store.write(replace(self.store.record, commit=branch.commit))

    async def merge_base(self) -> None:
        await merge_in(self.work, self.base)

    async def publish(self, reports: tuple[str, ...], check: CheckReport | None) -> PullResult:
        """Push, and open or update the pull request. Also raises `PushHeld`."""
        context, record, session = self.context, self.store.record, self.work.session
        terms = PullTerms(
            title=self.public.title(record.title),
            draft=True,
            branch=record.branch,
            closes=record.issue,
            # The session may also have had local prompts, whose words are not for the forge.
            account=WorkAccount(asked=record.body or record.title, replies=reports, check=check),
            guard=_AssignmentGuard(self),
        )
        route = PullRoute(context.profile, context.remote, context.remote)
        result = PullResult(
            status="not_opened", session=session.id, short=session.short, target=self.base.name
        )
        await self.lease.confirm()
        opener = PullOpener(self.work, context.forge, route, self.public, result)
        try:
            return await opener.run(self.base, terms)
        except Blocked:
            # One that was opened unheard, and then closed, must be watched too.
            if number := opener.result.number:
                await self.store.write(replace(self.store.record, pull=number))
            raise


@asynccontextmanager
async def open_assignment_work(
    context: RunnerContext, store: AssignmentStore, lease: LeaseKeeper, subject: str
) -> AsyncIterator[AssignmentWork]:
    """`subject` is that of the commit of whatever is uncommitted."""
    record = store.record
    if not (commit := await context.remote.fetch(record.base_branch)):
        raise Blocked("no_target", f"the forge has no branch {record.base_branch}")
    base = TargetBranch(record.base_branch, commit, is_local=False)
    public = PublicText(await context.scanner(record), context.private_folders)
    message = f"{public.title(subject, 64)} (#{record.issue})"
    async with open_work(sessions.known_session(record.session), store.log, message) as work:
        try:
            yield AssignmentWork(context, store, lease, work, public, base)
        finally:
            for note in work.notes:
                store.log(note)


class _AssignmentGuard(PushGuard):
    def __init__(self, owner: AssignmentWork) -> None:
        super().__init__(owner.public.scanner)
        self._context, self._store, self._lease = owner.context, owner.store, owner.lease

    async def objection(self, push: PendingPush) -> Objection | None:
        """An object that held a credential stays refused: a later runner may not know the value."""
        record = self._store.record
        found = await push.objection(await self._context.scanner(record), record.leaking)
        if found and found.leaking and found.leaking not in record.leaking:
            await self._store.write(replace(record, leaking=(*record.leaking, found.leaking)))
        return found

    async def approve(self, push: PendingPush) -> None:
        """Hold an outsider's change to the CI configuration, unless a member has released it."""
        record = self._store.record
        shown = replace(push, published=[*push.published, *filter(None, [record.approved])])
        if not (record.by_outsider and (changes := await shown.ci_changes())):
            return
        if not approvals.fits_in_notice(changes):
            why = "its change to the CI configuration is too long to show to a member"
            raise Blocked("push_failed", why)
        await self._store.write(approvals.with_push_held(record, push.commit, changes))
        raise PushHeld("push_failed", "the push is held for a member's word")

    async def send(self, remote: GitRemote, update: RefUpdate) -> None:
        await self._lease.push_with(update)

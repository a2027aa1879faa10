"""Pushing a session's work, and opening or updating its pull request.

Each step first asks git and the forge what is there already. So a rerun after a kill goes on from
where that was, and a session never gets a second pull request.
"""

import os
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal

import trio

from craze.client.machines.transfer import is_reachable
from craze.errors import Failure
from craze.fleet.pulls import nudge_ci_watches
from craze.fleet.sessions import KnownSession
from craze.forge.ci_watch import adopt_pull
from craze.forge.client import Forge
from craze.forge.connect import open_forge
from craze.forge.connections import PullRoute, find_route
from craze.forge.description import (
    PublicText,
    WorkAccount,
    new_description,
    sections_of,
    updated_description,
)
from craze.forge.errors import Missing, Rejected, Revoked, Unavailable
from craze.forge.types import PullRequest
from craze.store.callers import require_no_limit
from craze.store.ci_records import read_ci
from craze.store.deferred import Condition, Deferred, WatchCi
from craze.system.units import counted
from craze.tasks.bring_home import up_to_date
from craze.tasks.deferred.submit import defer
from craze.tasks.push import ForgeBranch, PushGuard
from craze.tasks.remote_commands import has_own_clone, run_there
from craze.tasks.session_work import SessionWork, WorkResult, open_work
from craze.tasks.work_access import OnProgress, find_target, worktree_to_work_in
from craze.tasks.work_account import account_of, keys_there, public_text_of
from craze.workspace.diffs.comparison import Comparison
from craze.workspace.landing.blocked import Blocked
from craze.workspace.landing.worktree_shell import WorktreeShell
from craze.workspace.repository import find_repository
from craze.workspace.worktrees.record import Worktree
from craze.workspace.worktrees.target import TargetBranch
from protocol.errors import ExpectedError
from protocol.frozen import frozen
from protocol.times import format_time


@frozen(kw_only=True)
class PullResult(WorkResult):
    status: Literal["opened", "updated", "up_to_date", "merged", "not_opened"]
    number: int = 0
    url: str = ""
    draft: bool = False
    branch: str = ""
    """The branch's name on the forge."""
    commit: str = ""

    @property
    def line(self) -> str:
        pull = f"{'draft ' if self.draft else ''}pull request #{self.number}"
        match self.status:
            case "not_opened":
                outcome = f"{pull} was not updated" if self.number else "no pull request was opened"
                return f"{self.short}: {outcome} ({self.reason}): {self.error}"
            case "opened" | "updated":
                return f"{self.status} {pull} into {self.target} · {self.url}"
            case "up_to_date" | "merged":
                return f"{pull} is {self.status.replace('_', ' ')} · {self.url}"


@frozen(kw_only=True)
class PullTerms:
    """How a pull request is to be made."""

    title: str
    draft: bool
    guard: PushGuard
    branch: str = ""
    """The branch's name on the forge, if it is not the worktree's."""
    closes: int = 0
    """An issue that its merge closes."""
    account: WorkAccount | None = None
    """What the description tells, if not all of the session's turns."""


async def open_pull_request(
    session: KnownSession, report: OnProgress, *, draft: bool = False
) -> PullResult:
    """Raises `Failure` only if the caller may not do this. All else is in the result."""
    require_no_limit("open a pull request")
    result = PullResult(status="not_opened", session=session.id, short=session.short)
    opener = None
    try:
        if has_own_clone(session := await up_to_date(session, report)):
            words = ["pr", "--draft"] if draft else ["pr"]
            return await run_there(session, words, PullResult, report)
        worktree = worktree_to_work_in(session)
        target = await find_target(worktree)
        result = replace(result, target=target.name)
        route = await _route_of(worktree, target)
        profile = route.profile
        keys = {profile.token, *await keys_there(session)}
        public = await trio.to_thread.run_sync(public_text_of, session, worktree, keys)
        title = public.title(session.title) or f"Work of {session.short}"
        async with (
            open_work(session, report, title) as work,
            open_forge(profile.address, profile.token) as forge,
        ):
            work.shell = _without_token(work.shell, profile.token)
            opener = PullOpener(work, forge, route, public, result)
            terms = PullTerms(title=title, draft=draft, guard=PushGuard(public.scanner))
            if (copy := session.copy) and not (copy.job or is_reachable(copy)):
                work.notes.append(f"the keys of {copy.machine} could not be looked for")
            result = await opener.run(target, terms)
            if copy and result.status != "merged" and (copy.job or is_reachable(copy)):
                await _have_ci_watched(work)
    except ExpectedError as error:
        is_of_forge = isinstance(error, Rejected | Revoked | Unavailable)
        cause = Blocked("push_failed", str(error)) if is_of_forge else error
        result = (opener.result if opener else result).failed_with(cause)
    return result.after(opener.work if opener else None)


async def _have_ci_watched(work: SessionWork) -> None:
    """No host of this machine watches for a copy, so the hub does."""
    record = Deferred(
        id=f"ci-{work.session.id}",
        session_id=work.session.id,
        created_at=format_time(time.time()),
        when=Condition(),
        action=WatchCi(),
    )
    try:
        await defer(record)
    except ExpectedError as error:
        work.notes.append(f"its CI is not watched: {error}")


async def _route_of(worktree: Worktree, target: TargetBranch) -> PullRoute:
    checkout = find_repository(worktree.path)
    assert checkout
    try:
        return await find_route(checkout, worktree.branch, target.name)
    except Failure as failure:
        raise Blocked("no_forge", str(failure)) from None


def _without_token(shell: WorktreeShell, token: str) -> WorktreeShell:
    """Hooks run the session's code, so they get no variable with the token, such as `GH_TOKEN`."""
    emptied = {name: "" for name, value in os.environ.items() if token in value}
    return replace(shell, variables={**shell.variables, **emptied})


def _refuse_closed(pull: PullRequest) -> None:
    if pull.display_state == "closed":
        raise Blocked("pull_closed", f"it was closed; to go on, reopen {pull.html_url}")


class PullOpener:
    """One run of `craze pr`. `result` has what is known so far, for the case that a step fails."""

    def __init__(
        self,
        work: SessionWork,
        forge: Forge,
        route: PullRoute,
        public: PublicText,
        result: PullResult,
    ) -> None:
        self.work, self.result = work, result
        self._forge, self._route, self._public = forge, route, public
        self._git = work.shell.outside

    async def run(self, target: TargetBranch, terms: PullTerms) -> PullResult:
        """Raises `Blocked`, an error of the forge, or another `Failure`."""
        work, route = self.work, self._route
        work.report(f"asking {route.base.address.web}")
        base = await self._fetch_base(target.name)
        branch = await ForgeBranch(
            work=work, remote=route.head, target=target, base=base, name=terms.branch
        ).found()
        self.result = replace(self.result, branch=branch.name)
        if pull := await self._find_pull(branch):
            await self._adopt(pull)
            _refuse_closed(pull)
        await work.with_rounds(partial(work.commit, target))
        if pull and pull.display_state == "merged":
            return await self._merged(pull, base)
        await self._require_changes(branch, has_pull=pull is not None)
        await branch.take_in()
        tip = await branch.push(terms.guard)
        if pull and pull.base.ref != target.name:  # A person has given it another base.
            base = await self._fetch_base(pull.base.ref)
        await self._note_carried_commits(target, base, tip)
        sections = await self._sections(base, tip, terms.account)
        self.result = replace(self.result, commit=tip)
        if pull is None:
            closing = f"Closes #{terms.closes}\n\n" if terms.closes else ""
            body = closing + new_description(sections)
            pull = await self._create(branch.name, terms.title, body, terms.draft)
            await self._adopt(pull, tip)
            return replace(self.result, status="opened")
        # A person may have edited, closed or merged it during the hooks and the push.
        pull = await self._forge.pull(pull.number)
        if pull.state != "open":
            await self._adopt(pull)
            _refuse_closed(pull)
            return await self._merged(pull, base)
        is_edited = await self._update_description(pull, sections)
        await self._adopt(pull, tip)
        if terms.draft and not pull.draft:
            work.notes.append("it is open for review already, so it was not made a draft")
        is_updated = is_edited or tip != branch.commit
        return replace(self.result, status="updated" if is_updated else "up_to_date")

    async def _fetch_base(self, name: str) -> str:
        if not (commit := await self._route.base.fetch(name)):
            raise Blocked("no_target", f"{self._route.base.address.web} has no branch {name}")
        return commit

    async def _find_pull(self, branch: ForgeBranch) -> PullRequest | None:
        """The branch's open pull request, or else the last one that this session had."""
        forge, fork, known = self._forge, self._route.fork, None
        record = read_ci(self.work.session.id)
        if record and record.adopted and record.source == forge.address.source:
            with suppress(Missing):
                known = await forge.pull(record.pull.number)
        if known and known.display_state != "closed":
            return known
        if pull := (branch.commit and await forge.open_pull_from(branch.name, fork)) or known:
            return pull
        if not (record or await branch.was_ever_pushed()):  # Gitea can only list all closed ones.
            return None
        closed = await forge.pulls_from(branch.name, "closed", fork)
        # An earlier session may have used the branch's name, so the commit has to be this one's.
        own = [each for each in closed if await branch.shares_work(await self._fetch_head(each))]
        return max(own, key=lambda each: each.number, default=None)

    async def _adopt(self, pull: PullRequest, pushed: str = "") -> None:
        """Save the pull request for the lists, and have the session's host watch it."""
        self.result = replace(
            self.result,
            number=pull.number,
            url=pull.html_url,
            draft=pull.display_state == "draft",
            target=pull.base.ref,
        )
        if pushed:  # A forge takes a moment to notice a push.
            pull = replace(pull, head=replace(pull.head, sha=pushed))
        session_id = self.work.session.id
        await adopt_pull(session_id, self._forge.address, pull, self.work.shell.worktree.branch)
        if pushed:
            await nudge_ci_watches(session_id)

    async def _fetch_head(self, pull: PullRequest) -> str:
        """Its last commit may be somebody else's, on a branch that has been deleted."""
        if not await self._git.commit_of(pull.head.sha):
            await self._route.base.fetch_ref(f"refs/pull/{pull.number}/head")
        return pull.head.sha

    async def _merged(self, pull: PullRequest, base: str) -> PullResult:
        """Raises `Blocked` if the session has work that the merge lacks."""
        tip, head = await self.work.shell.sync(), await self._fetch_head(pull)
        if not await self._git.is_ancestor(tip, head) and await self._differs(base, tip):
            advice = f"`craze fork {self.work.session.short}` takes that to a new branch"
            raise Blocked("pull_merged", f"it is merged, and the session has newer work; {advice}")
        return replace(self.result, status="merged", commit=head)

    async def _require_changes(self, branch: ForgeBranch, *, has_pull: bool) -> None:
        """An open pull request must also hear that all its changes were taken back."""
        tip = await self.work.shell.sync()
        for commit in (branch.target.commit, branch.base):
            if await self._git.is_ancestor(tip, commit) or not (
                has_pull or await self._differs(commit, tip)
            ):
                raise Blocked("no_changes", f"it has no changes that {branch.target.name} lacks")

    async def _differs(self, base: str, tip: str) -> bool:
        return bool((await (await self._comparison(base, tip)).size()).files)

    async def _comparison(self, base: str, tip: str) -> Comparison:
        """What a pull request of `tip` into `base` shows."""
        if not (shared := await self._git.merge_base(base, tip)):
            raise Blocked("no_target", f"it shares no history with {self.result.target}")
        return Comparison(self._git, shared, tip)

    async def _note_carried_commits(self, target: TargetBranch, base: str, tip: str) -> None:
        shared = (await self._comparison(target.commit, tip)).old
        if count := int(await self._git.line("rev-list", "--count", shared, "--not", base)):
            commits = f"{counted(count, 'commit')} of your {target.name}"
            self.work.notes.append(f"the pull request also carries {commits} that the forge lacks")

    async def _sections(self, base: str, tip: str, account: WorkAccount | None) -> dict[str, str]:
        account = account or await trio.to_thread.run_sync(account_of, self.work.session)
        files = await (await self._comparison(base, tip)).files()
        return await trio.to_thread.run_sync(
            sections_of, replace(account, files=files), self._public
        )

    async def _create(self, branch: str, title: str, body: str, draft: bool) -> PullRequest:
        forge, fork = self._forge, self._route.fork
        self.work.report("opening the pull request")
        try:
            return await forge.create_pull(
                branch=branch,
                fork=fork,
                base=self.result.target,
                title=title,
                body=body,
                draft=draft,
            )
        except (Rejected, Unavailable):  # Its answer was lost, or a killed run's request came late.
            with suppress(Failure):
                if pull := await forge.open_pull_from(branch, fork):
                    return pull
            raise

    async def _update_description(self, pull: PullRequest, sections: dict[str, str]) -> bool:
        if (body := updated_description(pull.body, sections)) != pull.body:
            await self._forge.describe_pull(pull.number, body)
        return body != pull.body

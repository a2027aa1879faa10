"""Gathers all that is known of a session, for `craze info` and the longer forms of `craze ps`."""

import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar

from actors import fan_out
from craze.agents.providers import all_providers, find_provider
from craze.agents.usage import carried_totals
from craze.client.find import running_sessions
from craze.client.permission_limits import limits_of
from craze.client.roster.row_status import hold_text, is_busy, list_state, since
from craze.errors import Failure
from craze.fleet.host_calls import ask_host, roster_row
from craze.fleet.journal_scan import RunSpend, run_spend
from craze.fleet.next_step import NextStep
from craze.fleet.next_step_finder import NextStepFinder
from craze.fleet.pulls import refresh_pulls
from craze.fleet.results import stored_summary
from craze.fleet.sessions import Fleet, KnownSession, repository_root
from craze.fleet.spending import CostTotal, TokenTotals, cost_of, tokens_of, with_ledger
from craze.fleet.summaries import summary_of
from craze.store.ci_records import PullState
from craze.store.config import load_config
from craze.store.holds import saved_hold
from craze.store.usage_ledger import USAGE, spending_by
from craze.workspace.collisions import Collision, CollisionFinder
from craze.workspace.worktrees.status import GitStatus, git_status
from protocol.codec import member
from protocol.control.hub import RosterRow
from protocol.control.launch import LaunchSpec
from protocol.control.queries import GetState
from protocol.control.results import ResultSummary
from protocol.control.rights import mode_limit
from protocol.control.session_info import Hold, SessionRow, hold_state, status_of_row
from protocol.control.settings import Spend
from protocol.errors import ExpectedError
from protocol.frozen import frozen
from protocol.times import Time, format_time

_AT_ONCE = 8


@frozen(kw_only=True)
class SessionDetails:
    """A session as `craze info --json` prints it. What is not known is null, never absent."""

    SNAKE_CASE: ClassVar[bool] = True
    id: str
    name: str
    state: str
    """A running session's state in `craze ps`, or its hold's, or `stopped`, or `deleted`."""
    hold: Hold | None = member(None, always=True)
    since: Time | None
    provider: str
    model: str
    permissions: str
    mode_limit: str
    """`plan` or `ask`, while that mode limits it further."""
    sandboxed: bool
    cwd: str
    repo_path: str
    parent: str | None
    children: tuple[str, ...]
    labels: tuple[str, ...]
    starred: bool
    summary: str
    doing: str
    resume_command: str = ""
    """The shell command that goes on with the conversation in the agent's own program. It is
    absent if none is known, and in lists."""
    result: ResultSummary | None = member(None, always=True)
    """The result of the turn that ended last."""
    tokens: TokenTotals | None = member(None, always=True)
    cost: CostTotal | None = member(None, always=True)
    git: GitStatus | None = member(None, always=True)
    collisions: tuple[Collision, ...] = member((), always=True)
    pull: PullState | None = member(None, always=True)
    next: NextStep = member(NextStep(), always=True)


def outline(fleet: Fleet, session: KnownSession, row: RosterRow | None) -> SessionDetails:
    """Gather the details that are cheap to find. The `with_` functions add the rest."""
    live, saved = row.session if row else None, session.rows[0] if session.rows else None
    metadata, entered = session.metadata, since(row) if row else saved and saved.updated
    below = fleet.children_of(session.id)
    launch = saved.saved_launch if saved else None
    limits = limits_of(live, launch) if live else launch or LaunchSpec()
    hold = _hold_of(fleet, session, row)
    state = list_state(row) if row else "deleted" if session.is_deleted else "stopped"
    return SessionDetails(
        id=session.id,
        name=live.title if live else session.title,
        state=(hold_state(hold) or state) if state in ("idle", "stopped") else state,
        hold=hold,
        since=metadata.deleted_at or (format_time(entered) if entered else None),
        provider=session.provider,
        model=live.model if live else saved.saved_launch.model if saved else "",
        permissions=limits.permissions if live or saved else "",
        mode_limit=mode_limit(limits.mode),
        sandboxed=bool(limits.sandbox),
        cwd=session.workspace,
        repo_path=str(repository_root(session.workspace)),
        parent=metadata.parent or None,
        children=tuple(each.id for each in below if each.is_deleted == session.is_deleted),
        labels=metadata.labels,
        starred=metadata.starred,
        summary=summary_of(fleet, session, row),
        doing=hold_text(hold) if hold else _doing(live) if live else "",
        result=live.last_result if live else stored_summary(session),
    )


async def details_of(fleet: Fleet, session: KnownSession) -> SessionDetails:
    brief = outline(fleet, session, await roster_row(session))
    brief = replace(brief, resume_command=_resume_command(session))
    listed = await with_work(fleet, await with_spending(fleet, [brief]))
    return (await with_next_steps(listed))[0]


def _resume_command(session: KnownSession) -> str:
    row = next(iter(session.rows), None)
    provider = find_provider(row.provider, load_config()) if row else None
    if not (row and provider and provider.resume_command) or row.saved_launch.private_history:
        return ""
    return f"cd {shlex.quote(row.cwd)} && {provider.resume_command} {shlex.quote(row.session_id)}"


async def with_next_steps(listed: Sequence[SessionDetails]) -> list[SessionDetails]:
    """Add each session's next step and its pull request."""
    await refresh_pulls(each.id for each in listed)
    finder, hosted = NextStepFinder(), {host.craze_session_id for host in running_sessions()}
    await finder.read_records({each.id: each.id in hosted for each in listed})
    await finder.measure(finder.unmeasured(), at_once=_AT_ONCE)
    return [
        replace(
            each,
            next=finder.step_of(each.id, is_busy=is_busy(each.state)),
            pull=finder.pull_of(each.id),
        )
        for each in listed
    ]


async def with_spending(fleet: Fleet, listed: Sequence[SessionDetails]) -> list[SessionDetails]:
    """Add each session's tokens and cost."""
    kinds = {provider.id: provider.kind for provider in all_providers(load_config())}
    ledger: dict[str, Spend] = {}
    with suppress(Failure):  # The journals still count, and `craze doctor` names the damage.
        ledger = spending_by("session", "") if USAGE.path.exists() else {}

    async def add(details: SessionDetails) -> SessionDetails:
        spends = await _spends(fleet, fleet[details.id])
        counting = carried_totals(kinds.get(details.provider, "acp"))
        tokens, cost = tokens_of(spends, counting), cost_of(spends, counting)
        if spends and details.id in ledger:
            tokens, cost = with_ledger(tokens, cost, ledger[details.id], spends[-1].at)
        return replace(details, tokens=tokens, cost=cost)

    return await fan_out(add, listed, limit=_AT_ONCE)


async def with_work(fleet: Fleet, listed: Sequence[SessionDetails]) -> list[SessionDetails]:
    """Add each session's git status, and its collisions with other sessions."""
    running = set(fleet.running)
    # An ended session can still collide with others only if its work is in a worktree.
    ended = (fleet[details.id] for details in listed)
    apart = {each.id for each in ended if each.rows and each.rows[0].worktree}
    collisions = await CollisionFinder().find(running | apart, of={each.id for each in listed})

    async def add(details: SessionDetails) -> SessionDetails:
        return replace(
            details,
            git=await git_status(details.cwd, details.id),
            collisions=tuple(each for each in collisions if details.id in each.sessions),
        )

    return await fan_out(add, listed, limit=_AT_ONCE)


def _hold_of(fleet: Fleet, session: KnownSession, row: RosterRow | None) -> Hold | None:
    if session.is_deleted:
        return None
    if row:
        if list_state(row) == "idle":
            return fleet.landing_holds.get(session.id)
        return row.session.hold if row.session else None
    if waiting := fleet.waiting.get(session.id):
        return None if waiting.record.withdrawn else waiting.hold
    return saved_hold(session.id) or fleet.landing_holds.get(session.id)


def _doing(row: SessionRow) -> str:
    """Say what a session is doing. An open ask or a failure outranks its latest tool call."""
    if ask := row.head_ask:
        return f"{ask.kind}: {ask.summary or ask.label}"
    if status_of_row(row) == "failed":
        return row.start_err or (row.last_turn.err if row.last_turn else "")
    return row.doing


async def _spends(fleet: Fleet, session: KnownSession) -> list[RunSpend]:
    runs, host = fleet.runs_of(session), session.host
    spends = [spend for run in runs if (spend := run_spend(run.path))]
    if host and all(run.incarnation != host.incarnation for run in runs):  # Its journal is off.
        with suppress(ExpectedError):
            if usage := (await ask_host(host, GetState())).settings.usage:
                return [RunSpend(None, usage.session, format_time(time.time()))]
    return spends

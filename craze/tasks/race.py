"""Running a race: one task for several agents, each in a worktree from the same commit.

Each entrant is an ordinary task, which the hub starts when there is a slot and whose host runs its
check. So the entrants work on if the race's process is killed, and their label finds them again.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import trio

from actors import Latest, move_on_when, open_tasks
from craze.agents.providers import refuse_launch, resolve_provider
from craze.client.follow.context import FollowContext
from craze.client.follow.hub_task import follow_submitted, submit_task
from craze.client.follow.results import Receipt, Result
from craze.client.follow.wait_cancel_stop import read_result, stop_session
from craze.client.hub import create_call
from craze.client.machines.machine import LOCAL
from craze.client.roster.row_status import hold_text
from craze.client.waiting import waiting_sessions
from craze.errors import Failure
from craze.fleet.deletion import delete_sessions, with_descendants
from craze.fleet.sessions import KnownSession, read_fleet
from craze.fleet.spending import CostTotal
from craze.store.config import load_config
from craze.store.copies import copy_of
from craze.store.deferred import MOST_FAILURES, DeferredStore, task_id
from craze.store.holds import saved_hold
from craze.tasks.bring_home import bring_home
from craze.tasks.race_rules import Entrant, Verdict, is_decided, is_test, steers_tests, winner_of
from craze.tasks.work_access import OnProgress
from craze.workspace.checkpoints.changes import path_shown
from craze.workspace.checks import ShellChecks
from craze.workspace.git import Git
from craze.workspace.repository import require_repository
from craze.workspace.worktrees.own_work import open_own_work
from craze.workspace.worktrees.record import save_record, worktree_of
from craze.workspace.worktrees.target import starting_branch
from protocol.control.hub import TaskTerms
from protocol.control.launch import LaunchSpec
from protocol.control.results import Check
from protocol.control.settings import PICO_PER_USD, Spend
from protocol.frozen import frozen

_REFRESH_SECONDS = 2
_ANSWER_POLL_SECONDS = 1


@frozen(kw_only=True)
class RacePlan:
    directory: str
    specs: tuple[LaunchSpec, ...]
    """One for each entrant."""
    prompt: str
    check: Check
    title: str = ""
    base: str = ""
    first: bool = False
    is_watched: bool = False
    """A person looks on, so the standings are kept fresh and an ask is worth waiting for."""


class Race:
    """`standings` has each entrant as it stands. `context` has the deadline."""

    def __init__(self, plan: RacePlan, context: FollowContext, report: OnProgress) -> None:
        """Raises `UsageError` if an agent is unknown, or does not take these flags."""
        self._plan, self._shared, self._report = plan, context, report
        self._target = ""
        for spec in plan.specs:
            provider = resolve_provider(spec.provider, load_config(), {}).provider
            refuse_launch(provider, spec, environ={})
        self.standings = Latest(
            tuple(
                Entrant(provider=spec.provider, model=spec.model, verdict="running")
                for spec in plan.specs
            )
        )

    async def run(self) -> Entrant | None:
        """Return the winner, if there is one. A signal cancels the turns. Raises `Failure`."""
        checks, is_here = ShellChecks(Path(self._plan.directory)), not self._plan.specs[0].pool
        if is_here and (obstacle := checks.obstacle(self._plan.check.command)):
            raise Failure(obstacle)
        commit, self._target = await self._starting_point()
        async with trio.open_nursery() as entrants:
            for index in range(len(self._plan.specs)):
                entrants.start_soon(self._enter, index, commit)
        return winner_of(self.standings.value)

    async def delete_losers(self, winner: Entrant) -> None:
        """Stop and hide the other entrants, with any sessions that they started."""

        async def on_deleted(session: KnownSession, _: bool) -> None:
            for index, entrant in enumerate(self.standings.value):
                if entrant.session == session.id:
                    was_at_work = entrant.verdict in ("running", "needs_input")
                    verdict = "cancelled" if was_at_work else entrant.verdict
                    self._publish(index, replace(entrant, verdict=verdict, deleted=True))

        fleet = read_fleet()
        others = (each.session for each in self.standings.value if each.session != winner.session)
        losers = with_descendants(fleet, [*filter(None, map(fleet.get, others))])
        await delete_sessions(fleet, losers, on_deleted, lambda why: self._report(str(why)))

    async def _starting_point(self) -> tuple[str, str]:
        """The commit that all begin at, and the branch that their work is for."""
        source, base = require_repository(self._plan.directory, "a race"), self._plan.base
        commit = await Git(source.root).base_commit(base)
        return commit, await starting_branch(source, base, is_fork=False)

    async def _enter(self, index: int, commit: str) -> None:
        """Start one entrant, and follow it until it ends or the race is decided.

        A start is never cut short, or it could leave a session that the race does not know.
        """
        plan = self._plan
        spec = replace(plan.specs[index], worktree="", base=commit, unattended=True)
        call = replace(
            create_call(plan.directory, spec, plan.title, plan.prompt),
            task=TaskTerms(check=plan.check),
            environment=LOCAL.environment_to_send(),
        )
        try:
            receipt = await submit_task(replace(self._shared), LOCAL, call)
            entrant = replace(
                self.standings.value[index],
                session=receipt.session,
                short=receipt.short,
                waiting=receipt.status == "waiting",
            )
            self._publish(index, entrant)
            _set_target(receipt.session, self._target)
            decided = move_on_when(lambda: self.standings.wait_for(self._is_decided))
            async with decided, open_tasks() as tasks:
                tasks.start_soon(self._watch_holds, index)
                await self._follow(index, receipt)
            _set_target(receipt.session, self._target)  # It may have had no worktree before.
        except Failure as failure:
            entrant = self.standings.value[index]
            self._publish(index, replace(entrant, verdict="error", error=str(failure)))

    def _is_decided(self, entrants: Sequence[Entrant]) -> bool:
        plan = self._plan
        return is_decided(entrants, first=plan.first, waits_for_answers=plan.is_watched)

    async def _follow(self, index: int, receipt: Receipt) -> None:
        """Wait for the entrant's result. While it has an ask open, keep looking for the answer."""
        session_id, deadline, told = receipt.session, self._shared.deadline, ""
        while True:
            async with open_tasks() as tasks:
                if self._plan.is_watched:
                    tasks.start_soon(self._keep_fresh, index)
                result = await follow_submitted(replace(self._shared), receipt)
            if copy_of(session_id):
                with suppress(Failure):  # Its job may be lost, and the copy is then what counts.
                    await bring_home(session_id)
            await self._publish_measured(index, result)
            if result.ask is None:
                await self._free_job(session_id, result)
                return
            if result.ask.id != told:
                told = result.ask.id
                self._report(f"{result.short} asks: {result.ask.summary} · {result.ask.answer}")
            async with move_on_when(deadline.run_out) as waiting:
                await trio.sleep(_ANSWER_POLL_SECONDS)
            if waiting.cancelled_caught:
                return
            entrant = self.standings.value[index]
            now = await read_result(replace(self._shared), session_id, 0)
            if now and now.ask is None:
                self._publish(index, replace(entrant, verdict="running"))

    async def _watch_holds(self, index: int) -> None:
        """Tell of a usage limit, and give up a failed start, which the hub would try again."""
        while True:
            await trio.sleep(_ANSWER_POLL_SECONDS)
            entrant = self.standings.value[index]
            hold = saved_hold(entrant.session)
            limit = hold if hold and hold.state == "limited" else None
            if limit != entrant.hold:
                self._publish(index, replace(entrant, hold=limit))
                if limit:
                    self._report(f"{entrant.short} is limited {hold_text(limit)}")
            with suppress(Failure):  # The wait beside this one reports it.
                await trio.to_thread.run_sync(_give_up_failed_start, entrant.session)

    async def _free_job(self, session_id: str, result: Result) -> None:
        """An entrant that has finished gives up its room in the pool, if another waits for that."""
        entrants = {each.session for each in self.standings.value}
        is_wanted = any(each.id in entrants for each in waiting_sessions())
        if is_wanted and result.status != "running" and copy_of(session_id):
            with suppress(Failure):
                await stop_session(replace(self._shared), session_id)

    async def _keep_fresh(self, index: int) -> None:
        while True:
            await trio.sleep(_REFRESH_SECONDS)
            entrant = self.standings.value[index]
            with suppress(Failure):  # The wait beside this one reports it.
                now = await read_result(replace(self._shared), entrant.session, 0)
                if now and now.status == "running":
                    await self._publish_measured(index, now)

    async def _publish_measured(self, index: int, result: Result) -> None:
        entrant = await _measured(self.standings.value[index], result, self._target)
        hold = self.standings.value[index].hold if entrant.verdict == "running" else None
        self._publish(index, replace(entrant, hold=hold))

    def _publish(self, index: int, entrant: Entrant) -> None:
        before = self.standings.value
        self.standings.publish((*before[:index], entrant, *before[index + 1 :]))


def _give_up_failed_start(session_id: str) -> None:
    store = DeferredStore()
    if (task := store.find(task_id(session_id))) and task.failures and task.is_pending:
        store.swap(task, replace(task, failures=MOST_FAILURES))


def _set_target(session_id: str, target: str) -> None:
    """Name the branch that an entrant's work is for. Starting from a bare commit gave it none."""
    if (worktree := worktree_of(session_id)) and worktree.target != target:
        save_record(replace(worktree, target=target))


async def _measured(entrant: Entrant, result: Result, target: str) -> Entrant:
    """The entrant with what `result` and its worktree say. Raises `Failure`."""
    if not result.turn or (worktree := worktree_of(entrant.session)) is None:
        return replace(entrant, verdict=_verdict(result), error=result.error)  # It has not started.
    async with open_own_work(replace(worktree, target=target)) as work:
        size, changes = await work.comparison.size(), await work.comparison.changes()
    tests = [each for each in changes if is_test(each.path)]
    changed = [path_shown(each.path) for each in tests if each.old or steers_tests(each.path)]
    new = [path_shown(each.path) for each in tests if not (each.old or steers_tests(each.path))]
    scripts = result.check.changed_scripts if result.check else ()
    spend = result.usage.session if result.usage else Spend()
    cost = CostTotal(spend.cost_pico_usd / PICO_PER_USD, partial=spend.unpriced)
    return replace(
        entrant,
        model=result.model,
        waiting=False,
        verdict=_verdict(result),
        error=result.error,
        rounds=result.check.rounds if result.check else 0,
        files=size.files,
        added=size.added,
        removed=size.removed,
        duration_ms=result.duration_ms or 0,
        cost=cost if cost.usd else None,
        changed_tests=tuple(dict.fromkeys((*changed, *scripts))),
        new_tests=tuple(new),
    )


def _verdict(result: Result) -> Verdict:
    match result.status:
        case "running":
            return "running"
        case "needs_input":
            return "needs_input"
        case "cancelled" | "dropped":
            return "cancelled"
    if result.check and result.check.passed and result.status == "completed":
        return "passed"
    if result.check and result.check.rounds and result.stop_reason == "end_turn":
        return "failed"
    return "error"

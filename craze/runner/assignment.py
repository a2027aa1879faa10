"""The actor of one assignment. It takes the steps that its record asks for, one at a time."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import assert_never

import trio

from actors import Started, Supervisor, open_supervisor, open_tasks
from craze.errors import Failure
from craze.forge import ci_notices
from craze.forge.ci_watch import look_at_ci
from craze.forge.errors import Revoked
from craze.runner import holds, issue_reader, post_delivery, sessions, steps
from craze.runner.assignment_store import AssignmentStore
from craze.runner.claims import take_claim
from craze.runner.context import RunnerContext
from craze.runner.forge_tools.proxy import Grant, run_proxy
from craze.runner.gate import Gate
from craze.runner.record import Assignment
from craze.runner.worker import Worker
from protocol.errors import ExpectedError


async def run_assignment(
    started: Started[None], services: RunnerContext, offered: Assignment
) -> None:
    """Raises `Revoked`. With `services.once` it ends at rest, and raises any `Failure`."""
    started(None)
    ledger = AssignmentStore(services.records, services.records.read(offered.key) or offered)
    async with open_supervisor() as children:
        try:
            await _Actor(services, ledger, children).run()
        except Failure as failure:
            if isinstance(failure, Revoked):
                raise
            raise Failure(f"#{offered.issue}: {failure}") from None


class _Actor:
    def __init__(
        self, services: RunnerContext, ledger: AssignmentStore, children: Supervisor
    ) -> None:
        self._services, self._ledger, self._children = services, ledger, children
        self._worker: Worker | None = None
        self._has_slot = False
        self._trouble = ""
        self._ci_due = -math.inf

    async def run(self) -> None:
        try:
            while (step := steps.next_step(self._ledger.now)) != "done":
                seen = self._services.polls.value
                if not await self._try(step):
                    self._give_up_slot()
                    if self._services.once:
                        return
                    await self._services.polls.wait_past(seen)
        finally:
            self._give_up_slot()

    async def _try(self, step: steps.Step) -> bool:
        """Whether to go straight on. A step that fails is taken again after the next poll."""
        try:
            if self._ledger.now.ending:
                return await self._take(step)
            async with self._until_withdrawn():
                return await self._take(step)
            await self._ledger.write(steps.withdrawn(self._ledger.now))
            return True
        except Revoked:
            raise
        except ExpectedError as failure:
            if self._services.once:
                raise Failure(str(failure)) from None
            if str(failure) != self._trouble:
                self._ledger.log(f"{failure}; trying again")
            self._trouble = str(failure)
            return False

    async def _take(self, step: steps.Step) -> bool:
        services, ledger = self._services, self._ledger
        if ledger.now.by_outsider is None and not ledger.now.ending:
            await issue_reader.note_author(services, ledger)
        if steps.needs_slot(step) and not self._has_slot:
            await services.slots.acquire_on_behalf_of(self)
            self._has_slot = True
        match step:
            case "claim":
                await self._claim()
            case "deliver":
                await post_delivery.deliver(services, ledger)
            case "brief":
                await issue_reader.brief(services, ledger)
            case "work":
                await (await self._with_proxy()).work()
            case "look":
                self._give_up_slot()
                worker = await self._with_proxy()
                if (announced := holds.announced(ledger.now)) != ledger.now:
                    await ledger.write(announced)
                    return True
                if await issue_reader.take_follow_up(services, ledger) or await worker.gather():
                    return True
                await self._watch_ci(worker)
                return False
            case "stop":
                await stop_work(services, ledger.now)
                await ledger.write(replace(ledger.now, stopped=True))
                ledger.log(f"ended: {ledger.now.ending}")
            case "done":
                return False
            case _:
                assert_never(step)
        self._trouble = ""
        return True

    async def _claim(self) -> None:
        ledger = self._ledger
        await ledger.write(ledger.now)
        if await take_claim(self._services.remote, ledger.now):
            await ledger.write(steps.claimed(ledger.now))
            ledger.log("claimed")
        else:
            await ledger.write(steps.lost(ledger.now))

    async def _watch_ci(self, worker: Worker) -> None:
        """Its host does too, but only until it idles out, and only with a saved token."""
        services, now = self._services, self._ledger.now
        if now.pull and trio.current_time() >= self._ci_due and sessions.row_of(now.session):
            pull = await look_at_ci(services.forge, now.session, now.branch, worker.load)
            self._ci_due = trio.current_time() + ci_notices.pause(
                pull, services.profile.ci_interval
            )

    async def _with_proxy(self) -> Worker:
        """The proxy keeps its port from run to run, since a host that lives on has its address."""
        if self._worker is None:
            services, ledger = self._services, self._ledger
            serve = Gate(services, ledger).serve
            grant = Grant(ledger.now.bearer, ledger.now.port, services.profile.level != "read-only")
            grant = (await self._children.start("proxy", run_proxy, serve, grant)).value
            self._worker = Worker(services, ledger, grant.variables)
            if grant.port != ledger.now.port:
                await ledger.write(replace(ledger.now, port=grant.port))
        return self._worker

    @asynccontextmanager
    async def _until_withdrawn(self) -> AsyncIterator[None]:
        polls, key = self._services.polls, self._ledger.now.key

        async def watch() -> None:
            await polls.wait_for(lambda poll: key not in poll.standing)
            scope.cancel()

        scope = trio.CancelScope()
        async with open_tasks() as tasks:
            tasks.start_soon(watch)
            with scope:
                yield

    def _give_up_slot(self) -> None:
        if self._has_slot:
            self._services.slots.release_on_behalf_of(self)
            self._has_slot = False


async def stop_work(services: RunnerContext, assignment: Assignment) -> None:
    if assignment.claimed and (worktree := sessions.worktree_for(services, assignment)):
        await sessions.stop_session(worktree.session_id)

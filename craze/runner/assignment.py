"""The actor of one assignment: it runs the steps that its record calls for, one at a time."""

import math
import secrets
import time
from contextlib import suppress
from dataclasses import replace
from typing import assert_never

import trio

from actors import Started, Supervisor, move_on_when, open_supervisor
from craze.errors import Failure
from craze.fleet.host_calls import is_in_a_turn
from craze.forge import ci_rules
from craze.forge.ci_watch import poll_ci
from craze.forge.errors import Missing, Revoked
from craze.runner import approvals, in_pool, issue_reader, post_delivery, sessions, steps
from craze.runner.clean_up import clean_up
from craze.runner.context import RunnerContext
from craze.runner.conversation import ConversationReader
from craze.runner.forge_tools import requests as rq
from craze.runner.forge_tools.handler import RequestHandler
from craze.runner.forge_tools.proxy import ProxyGrant, run_proxy
from craze.runner.leases import Lease, LeaseKeeper, LeaseLost, read_lease
from craze.runner.progress import ProgressComment
from craze.runner.record import Assignment, AssignmentStore
from craze.runner.turn_driver import TurnDriver
from craze.store.copies import copy_of
from craze.store.deferred import DeferredStore
from craze.store.messages import confirm_wake, owed_notice
from craze.workspace.worktrees.record import BRANCH_PREFIX
from protocol.errors import ExpectedError

_MERGE_PAUSE = 20
"""How many CI intervals pass after one merge of the base before the next, so that CI can finish."""


async def run_assignment(
    started: Started[None], context: RunnerContext, initial: Assignment
) -> None:
    """Run an assignment until it is done. Raises `Revoked`.

    With `context.once` it ends as soon as it would have to wait, and raises any `Failure`.
    """
    started(None)
    saved = context.records.read(initial.key) or initial
    store = AssignmentStore(context.records, steps.migrated(saved))
    while True:
        async with open_supervisor() as children:
            try:
                await _AssignmentActor(context, store, children).run()
            except Failure as failure:
                if isinstance(failure, Revoked):
                    raise
                raise Failure(f"#{initial.issue}: {failure}") from None
        if steps.next_step(store.record) != "stand_by":
            return
        # The old proxy is closed by now, so the session that lost the lease reaches nothing.
        claim, bearer = secrets.token_hex(20), secrets.token_urlsafe(32)
        await store.write(steps.standing_by(store.record, claim, bearer))


async def stop_work(context: RunnerContext, assignment: Assignment) -> None:
    """Stop the assignment's session, if it has one."""
    if assignment.claimed and (waiting := in_pool.waiting_start(context, assignment)):
        DeferredStore().withdraw(waiting.session_id, keep_start=False)
    if assignment.claimed and (worktree := sessions.worktree_for(context, assignment)):
        await sessions.stop_session(worktree.session_id)


def _holding(record: Assignment, lease: Lease) -> Assignment:
    return replace(
        record,
        claimed=True,
        takeovers=lease.takeovers,
        first_claim=lease.first_claim,
        accounts=lease.accounts,
        held_back=record.held_back and not lease.vouched,
    )


class _AssignmentActor:
    def __init__(
        self, context: RunnerContext, store: AssignmentStore, children: Supervisor
    ) -> None:
        self._context, self._store, self._children = context, store, children
        self._driver: TurnDriver | None = None
        self._has_slot = False
        self._last_error = ""
        self._lease = LeaseKeeper(context, store)
        self._progress = ProgressComment(context, self._lease)
        self._conversation = ConversationReader(context.forge)
        self._claim_due = self._ci_due = self._merge_due = -math.inf

    async def run(self) -> None:
        await self._children.start("heartbeat", self._lease.beat)
        try:
            while (step := steps.next_step(self._store.record)) not in ("stand_by", "done"):
                seen = self._context.polls.value
                if not await self._try_step(step):
                    self._release_slot()
                    if self._context.once:
                        return
                    await self._context.polls.wait_past(seen)
        finally:
            self._release_slot()

    async def _try_step(self, step: steps.Step) -> bool:
        """Run a step, and return False if the next must wait for a poll, as a failed one does."""
        try:
            if self._store.record.ending:
                return await self._run_step(step)
            async with move_on_when(self._wait_until_withdrawn):
                async with move_on_when(self._lease.wait_until_lost):
                    return await self._run_step(step)
                raise LeaseLost
            await self._store.write(steps.withdrawn(self._store.record))
            return True
        except LeaseLost:
            await self._store.write(steps.lost(self._store.record))
            return True
        except Revoked:
            raise
        except ExpectedError as failure:
            if self._context.once:
                raise Failure(str(failure)) from None
            if str(failure) != self._last_error:
                self._store.log(f"{failure}; trying again")
            self._last_error = str(failure)
            return False

    async def _run_step(self, step: steps.Step) -> bool:
        """Run a step, and return whether the next can follow at once."""
        context, store = self._context, self._store
        if store.record.by_outsider is None and not store.record.ending:
            await issue_reader.migrate_record(context, store)
        if step == "claim" and time.time() < self._claim_due:
            return False
        if step in ("work", "watch"):
            await self._progress.show(store.record)
        if steps.needs_slot(step) and not self._has_slot:
            await context.slots.acquire_on_behalf_of(self)
            self._has_slot = True
        match step:
            case "claim":
                return await self._claim()
            case "deliver":
                await post_delivery.deliver(context, store, self._lease)
            case "first_prompt":
                await issue_reader.queue_first_prompt(context, store)
            case "work":
                await (await self._ensure_driver()).advance_turn()
            case "watch":
                self._release_slot()
                return await self._watch(await self._ensure_driver())
            case "stop":
                await stop_work(context, store.record)
                if store.record.ending == steps.WITHDRAWN and not store.record.claimed:
                    await self._look_for_own_claim()
                await store.write(steps.stopped(store.record))
                store.log(f"ended: {store.record.ending}")
            case "finish":
                await self._finish()
            case "stand_by" | "done":
                return False
            case _:
                assert_never(step)
        self._last_error = ""
        return True

    async def _claim(self) -> bool:
        """Try for the lease. If another runner holds it, try again when it would expire."""
        store, record = self._store, self._store.record
        self._context = replace(self._context, profile=self._context.read_profile())
        await store.write(record)  # After a crash, the runner must know its own claim.
        lease = await self._lease.take()
        if lease.claim == record.claim:
            await store.write(steps.claimed(_holding(record, lease)))
            store.log("took over an expired claim" if lease.takeovers else "claimed")
        elif lease.ended:
            await store.write(replace(record, ending=steps.ENDED_ELSEWHERE))
        else:
            if self._claim_due < 0:
                store.log(steps.LOST)
            self._claim_due = min(lease.expires_at, time.time() + self._context.lease_seconds)
            return False
        return True

    async def _look_for_own_claim(self) -> None:
        """A claim whose answer was lost may have won. Then nobody else can finish the work."""
        record = self._store.record
        _, lease = await read_lease(self._context.remote, record.key)
        if lease and lease.claim == record.claim:
            await self._store.write(_holding(record, lease))

    async def _watch(self, driver: TurnDriver) -> bool:
        """Look for the next thing to do, and return whether there is one."""
        context, store = self._context, self._store
        record = approvals.with_notices(store.record)
        if record.pull:
            pull = await context.forge.pull(record.pull)
            ending = steps.MERGED if pull.display_state == "merged" else ""
            declined = pull.display_state == "closed"
            record = replace(record, ending=ending, declined=declined, base_branch=pull.base.ref)
        if record != store.record:
            await store.write(record)
            return True
        if await issue_reader.queue_follow_up(context, store, self._conversation):
            return True
        if record.declined:
            return False
        if await driver.adopt_outside_turn():
            return True
        copy = copy_of(record.session)
        if copy and await self._queue_notice():
            return True
        is_saved = copy or sessions.row_of(record.session)
        if record.pull and trio.current_time() >= self._ci_due and is_saved:
            if await self._queue_merge():
                return True
            await self._watch_ci(driver)
        return False

    async def _queue_notice(self) -> bool:
        """Make a turn of a message that would wake a session here, and say if there was one."""
        record = self._store.record
        if (message := await trio.to_thread.run_sync(owed_notice, record.session)) is None:
            return False
        if (key := f"message-{message.seq}") not in record.taken:
            await self._store.write(steps.with_notice(record, key, message.body))
        await trio.to_thread.run_sync(confirm_wake, record.session, message.seq)
        return True

    async def _queue_merge(self) -> bool:
        """Queue a merge of the base if that has moved, and return whether it has."""
        context, record = self._context, self._store.record
        if (
            trio.current_time() < self._merge_due
            or record.held_push
            or not context.profile.may_push
        ):
            return False
        base = await context.remote.tip(f"refs/heads/{record.base_branch}")
        if base in ("", record.base):
            return False
        if await is_in_a_turn(sessions.known_session(record.session)):
            return False
        # The base may have moved because this very pull request was merged.
        if (await context.forge.pull(record.pull)).state != "open":
            return True
        self._merge_due = trio.current_time() + _MERGE_PAUSE * context.profile.ci_interval
        await self._store.write(steps.base_moved(record, base))
        return True

    async def _watch_ci(self, driver: TurnDriver) -> None:
        """Poll CI. The session's host does too, but only with a saved token and until it exits."""
        context, record = self._context, self._store.record
        branch = BRANCH_PREFIX + record.worktree
        pull = await poll_ci(context.forge, record.session, branch, driver.load_session)
        self._ci_due = trio.current_time() + ci_rules.poll_delay(pull, context.profile.ci_interval)

    async def _finish(self) -> None:
        """A merge closes the issue too, so the assignment may have ended without seeing it."""
        context, store = self._context, self._store
        with suppress(Missing):
            number = store.record.pull
            # A kill or a takeover can leave a pull request that the record does not name yet.
            if not number and (store.record.session or store.record.takeovers):
                number = await issue_reader.latest_pull(context, store.record)
            pull = await context.forge.pull(number) if number else None
            if pull and pull.display_state == "merged":
                await store.write(replace(store.record, ending=steps.MERGED, pull=number))
                await clean_up(context, store, self._lease, pull)
        await self._progress.show(store.record)
        await self._lease.end()
        await store.write(replace(store.record, finishing=False))

    async def _ensure_driver(self) -> TurnDriver:
        """Start the proxy and make the turn driver, once.

        The proxy reuses its saved port, because a host that outlived the last runner has that
        address.
        """
        if self._driver is None:
            context, store = self._context, self._store
            serve = RequestGate(context, store, self._lease).serve
            grant = ProxyGrant(
                store.record.bearer, store.record.port, context.profile.level != "read-only"
            )
            grant = (await self._children.start("proxy", run_proxy, serve, grant)).value
            self._driver = TurnDriver(context, store, self._lease, grant.variables)
            if grant.port != store.record.port:
                await store.write(replace(store.record, port=grant.port))
        return self._driver

    async def _wait_until_withdrawn(self) -> None:
        key = self._store.record.key
        await self._context.polls.wait_for(lambda poll: key not in poll.wanted)

    def _release_slot(self) -> None:
        if self._has_slot:
            self._context.slots.release_on_behalf_of(self)
            self._has_slot = False


class RequestGate:
    """Refuses, holds or passes on each request that comes through an assignment's proxy."""

    def __init__(self, context: RunnerContext, store: AssignmentStore, lease: LeaseKeeper) -> None:
        self._context, self._store, self._lease = context, store, lease
        self._handler = RequestHandler(context.forge, context.profile, own_task=store.record.issue)

    async def serve(self, request: rq.Request) -> object:
        """Carry out a request. Raises `Failure` if it is refused, or held for approval."""
        is_search = isinstance(request, rq.SearchIntegration)
        if is_search and self._store.record.by_outsider:
            raise Failure("an outsider wrote this issue, so its agent cannot use integrations")
        if not (request.WRITES or is_search):
            return await self._handler.serve(request)
        await self._lease.confirm()
        scanner = await self._context.scanner(self._store.record)
        if scanner.found_in("\n".join(text for _, text in rq.texts_of(request))):
            self._store.log(f"refused {request.ROUTE}: it holds a credential")
            raise Failure("this holds a credential, so it was not sent")
        if not self._store.record.by_outsider:
            return await self._handler.serve(request)
        request = rq.with_texts(request, self._context.without_paths)
        if not approvals.needs_approval(request):
            return await self._handler.serve(request)
        await self._hold_for_approval(request)
        raise Failure(
            "held for a member's word, since an outsider wrote this issue. "
            "It is shown there after this turn: go on without it"
        )

    async def _hold_for_approval(self, request: rq.Request) -> None:
        await self._handler.check(request)
        write, record = approvals.held_write(request), self._store.record
        if any(
            (write.route, write.request) == (e.route, e.request) for e in approvals.waiting(record)
        ):
            return
        if not approvals.fits_in_notice(approvals.listing(write)):
            raise Failure(f"a write that a member must read is at most {approvals.SHOWN_KIB} KiB")
        if len(approvals.waiting(record)) >= approvals.MAX_HELD_WRITES:
            raise Failure(
                f"{approvals.MAX_HELD_WRITES} writes are waiting for a member's word already"
            )
        await self._store.add_held(write)
        self._store.log(f"held {request.ROUTE} for a member's word")

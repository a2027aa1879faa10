"""Giving a task to the hub, which starts it when it is due."""

from contextlib import suppress
from dataclasses import replace

import trio

from craze.client.follow.context import FollowContext, TimedOutOrInterrupted
from craze.client.follow.handles import Handle, parse_handle
from craze.client.follow.results import FollowedSession, Receipt, Result, bare_result
from craze.client.follow.wait_cancel_stop import wait_for_result, withdraw_unstarted
from craze.client.follow.wait_for_task import wait_for_start
from craze.client.hub import HubRefusal
from craze.client.hub_finder import reach_hub
from craze.client.machines.machine import Machine
from craze.client.machines.remote_sessions import create_on
from craze.client.waiting import NotStarted, find_waiting, hold_of_row
from craze.errors import Failure
from craze.store.callers import own_session_id, why_cannot_direct
from craze.store.deferred import DeferredStore
from craze.store.index import rows_mentioning
from protocol.control.hub import Create, RosterRow
from protocol.control.results import NEWEST
from protocol.control.session_info import Hold

_HANDLE_SECONDS = 10


async def submit_task(context: FollowContext, machine: Machine, call: Create) -> Receipt:
    """Create the session, and say whether it has started. Raises `Failure`."""
    try:
        with machine.named_in_errors():
            async with context.deadline.enforce():
                row = (await create_on(machine, call)).session
    except HubRefusal as refusal:
        raise Failure(refusal.advice) from None
    except TimedOutOrInterrupted as cut_off:
        raise Failure(f"{cut_off}; the session may start all the same: see craze ps") from None
    context.known = FollowedSession(provider=row.host.provider, model=call.model or "")
    context.note_session(row.session_id)
    followed, hold = context.followed, hold_of_row(row)
    handle = None if hold else await _handle_of_newest_turn(context)
    return Receipt(
        status=hold.state if hold else "started",
        session=followed.session,
        short=followed.short,
        provider=followed.provider,
        turn=handle.turn if handle else "",
        reason=hold.reason if hold else "",
        handle=str(handle or ""),
        attach=followed.attach,
    )


async def follow_submitted(context: FollowContext, receipt: Receipt) -> Result:
    """Wait for the task's result. A signal calls the task off, whether or not it has started."""
    if receipt.handle:
        return await wait_for_result(context, receipt.session, parse_handle(receipt.handle))
    waiting = NotStarted(receipt.session, Hold("waiting", receipt.reason))
    try:
        if result := await wait_for_start(context, waiting):
            return result
    except Failure:
        if not context.deadline.is_interrupted:
            raise
        context.deadline = context.deadline.grace()
        await withdraw_unstarted(context, waiting)
        return bare_result(context.followed, "cancelled", "interrupted before it started")
    return await wait_for_result(context, receipt.session, await _handle_of_newest_turn(context))


async def wait_again(wanted: str) -> RosterRow | None:
    """Let a session that was stopped, or could not start, wait again. Raises `Failure`.

    Returns None if `wanted` names no session that has yet to start.
    """
    if (waiting := find_waiting(wanted)) is None:
        return None
    if any(row.is_called(wanted) and row.id != waiting.id for row in rows_mentioning(wanted)):
        return None
    from craze.store.session_metadata import deletion_advice  # It brings in SQLite.

    if why := deletion_advice(waiting.id) or why_cannot_direct(own_session_id(), waiting.id):
        raise Failure(why)
    if not (record := waiting.record).is_pending:
        when = replace(record.when, not_before="")
        fresh = replace(record, when=when, begun_at="", failures=0, error="", withdrawn=False)
        fresh = replace(fresh, job="", job_pending="")  # Its old job is being removed.
        await trio.to_thread.run_sync(DeferredStore().swap, record, fresh)
    row = (find_waiting(waiting.id) or waiting).roster_row()
    await reach_hub(start=True)
    return row


async def _handle_of_newest_turn(context: FollowContext) -> Handle | None:
    with trio.move_on_after(_HANDLE_SECONDS), suppress(Failure):
        async with context.connect(await context.locator.find(context.followed.session)) as live:
            return Handle.of(found) if (found := await live.result(NEWEST)) else None
    return None

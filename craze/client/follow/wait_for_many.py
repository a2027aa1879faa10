"""Waiting for several sessions at once, under one deadline."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

import trio

from craze.client.follow.context import FollowContext, TimedOutOrInterrupted
from craze.client.follow.results import Result
from craze.client.follow.wait_cancel_stop import wait_for_result
from craze.client.locator import NotRunning
from craze.client.waiting import NotStarted
from craze.errors import Failure


async def whole_ids(context: FollowContext, wanted: Sequence[str]) -> list[str]:
    """Find each session once, so that a mistyped id fails before the wait. Raises `Failure`."""
    found = []
    try:
        async with context.deadline.enforce():
            for each in wanted:
                try:
                    found.append((await context.locator.find(each)).session_id)
                except (NotRunning, NotStarted) as saved:
                    found.append(saved.session_id)
    except TimedOutOrInterrupted as cut_off:
        raise Failure(f"{cut_off} before the sessions were found") from None
    return list(dict.fromkeys(found))


async def wait_for_many(
    shared: FollowContext,
    session_ids: Sequence[str],
    report: Callable[[FollowContext, Result | Failure], Awaitable[object]],
    *,
    first_only: bool,
) -> None:
    """Report each session's outcome as it comes, one at a time. No turn is ever cancelled.

    With `first_only`, the first outcome ends the wait. If the deadline comes before any, every
    session is reported as it stands.
    """
    reporting = trio.Lock()

    async def wait_for_one(session_id: str) -> None:
        context = replace(shared, reports_stopped=True)
        outcome: Result | Failure
        try:
            outcome = await wait_for_result(context, session_id, None)
        except Failure as failure:
            outcome = failure
        is_in_time = trio.current_time() < shared.deadline.at
        async with reporting:
            await report(context, outcome)
            if first_only and is_in_time and not shared.deadline.is_interrupted:
                waits.cancel_scope.cancel()

    async with trio.open_nursery() as waits:
        for session_id in session_ids:
            waits.start_soon(wait_for_one, session_id)

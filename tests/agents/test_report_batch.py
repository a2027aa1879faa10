"""Reports reach the session in order, whoever flushes and whoever is cancelled."""

import trio
from trio.testing import wait_all_tasks_blocked

from craze.agents.interface import BackgroundWork
from craze.agents.report_batch import ReportBatch
from protocol.control.events import TextEvent


async def test_a_cancelled_flush_is_not_overtaken(nursery):
    received, has_room, first = [], trio.Event(), trio.CancelScope()

    async def report(batch):
        await has_room.wait()
        received.extend(batch)

    async def flush_until_cancelled():
        with first:
            await reports.flush()

    reports = ReportBatch(report)
    reports.stream(TextEvent, "a")
    reports.stream(TextEvent, "b")
    nursery.start_soon(flush_until_cancelled)
    await wait_all_tasks_blocked()
    reports.add(BackgroundWork(True))
    nursery.start_soon(reports.flush)
    await wait_all_tasks_blocked()
    first.cancel()
    await wait_all_tasks_blocked()
    has_room.set()
    await reports.flush()
    assert received == [TextEvent("ab"), BackgroundWork(True)]

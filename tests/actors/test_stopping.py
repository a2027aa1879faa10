from functools import partial

import pytest
import trio

from actors import StopRequest, StopStep, stop_in_order


@pytest.mark.parametrize("cancelled", [False, True])
async def test_every_step_is_tried_in_order(cancelled, autojump_clock, caplog):
    marks = []

    def mark():
        marks.append(trio.current_time())

    steps = [
        StopStep("plain", mark),
        StopStep("hung", trio.sleep_forever, grace=30),
        StopStep("plain", mark),
        StopStep("broken", lambda: 1 / 0),
        StopStep("slow", partial(trio.sleep, 2)),
        StopStep("plain", mark),
    ]
    with trio.CancelScope() as scope:
        if cancelled:
            scope.cancel()
        unfinished = await stop_in_order(steps)
    assert (unfinished, marks) == (["hung", "broken"], [0, 30, 32])
    assert [record.exc_info[0] for record in caplog.records] == [
        trio.TooSlowError,
        ZeroDivisionError,
    ]


async def test_the_first_cause_reaches_those_who_wait_and_those_who_come_late(autojump_clock):
    stop, heard = StopRequest(), []

    async def wait():
        heard.append((await stop.wait(), trio.current_time()))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(wait)
        await trio.sleep(1)
        assert not stop.made
        stop.make("idle")
        stop.make("signal")
    await wait()
    assert (stop.made, heard) == (True, [("idle", 1)] * 2)

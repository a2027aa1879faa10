import pytest
import trio

from actors import ActorGone, Restart, open_supervisor
from tests.support.scheduling import run_seeded


class Crash(Exception):
    pass


async def steady(started, name, stops):
    """Takes a second to clean up, and notes when that began."""
    started(name)
    try:
        await trio.sleep_forever()
    finally:
        stops.append((name, trio.current_time()))
        with trio.CancelScope(shield=True):
            await trio.sleep(1)


async def crashing(started, lifetimes, starts):
    """Each run lasts the next of `lifetimes` and crashes. After those, it stays up."""
    starts.append(trio.current_time())
    started(len(starts))
    if len(starts) > len(lifetimes):
        await trio.sleep_forever()
    await trio.sleep(lifetimes[len(starts) - 1])
    raise Crash


async def crash_when_cancelled():
    try:
        await trio.sleep_forever()
    finally:
        raise Crash


async def bad_clean_up(started):
    started(None)
    await crash_when_cancelled()


async def bad_clean_up_in_a_task(started):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(crash_when_cancelled)
        started(None)
        await trio.sleep_forever()


@pytest.mark.parametrize("ending", ["returns", "raises", "is cancelled", "a child crashes"])
@pytest.mark.parametrize("seed", range(3))
def test_children_stop_one_by_one_last_first_and_after_the_block(ending, seed):
    stops = []

    async def block(supervisor):
        for name in "abc":
            await supervisor.start(name, steady, name, stops)
        if ending == "a child crashes":
            await supervisor.start("d", crashing, [10], [])
        await trio.sleep(10 if ending in ("returns", "raises") else 99)
        if ending == "raises":
            raise Crash

    async def main():
        with trio.move_on_after(10 if ending == "is cancelled" else 50):
            async with open_supervisor() as supervisor:
                try:
                    await block(supervisor)
                finally:
                    with trio.CancelScope(shield=True):
                        await trio.sleep(1)
                    stops.append(("running", len(supervisor)))

    if ending in ("raises", "a child crashes"):
        with pytest.raises(Crash):
            run_seeded(seed, main)
    else:
        run_seeded(seed, main)
    assert stops == [("running", 3), ("c", 11), ("b", 12), ("a", 13)]


async def test_a_nested_tree_stops_depth_first(autojump_clock):
    stops = []

    async def branch(started):
        async with open_supervisor() as inner:
            for name in ("b1", "b2"):
                await inner.start(name, steady, name, stops)
            await steady(started, "b", stops)

    async with open_supervisor() as supervisor:
        await supervisor.start("a", steady, "a", stops)
        await supervisor.start("b", branch)
    assert stops == [("b", 0), ("b2", 1), ("b1", 2), ("a", 3)]


async def test_start_waits_for_the_childs_value(autojump_clock):
    async def slow(started):
        await trio.sleep(3)
        started("ready")
        await trio.sleep(2)

    async with open_supervisor() as supervisor:
        child = await supervisor.start("slow", slow, on_crash=Restart())
        assert (child.value, trio.current_time(), len(supervisor)) == ("ready", 3, 1)
        await child.join()
        assert (trio.current_time(), len(supervisor)) == (5, 0)


@pytest.mark.parametrize("on_crash", ["escalate", "isolate", Restart()])
@pytest.mark.parametrize("error", [Crash, ActorGone])
async def test_an_end_before_readiness_is_the_starters_to_handle(on_crash, error, autojump_clock):
    async def never_ready(started):
        if error is Crash:
            raise Crash

    async with open_supervisor() as supervisor:
        with pytest.raises(error):
            await supervisor.start("child", never_ready, on_crash=on_crash)
        await trio.sleep(1)
        assert len(supervisor) == 0


async def test_cancelling_a_start_stops_the_child_and_loses_no_error(caplog, autojump_clock):
    async with open_supervisor() as supervisor:
        with trio.move_on_after(1):
            await supervisor.start("late", lambda _: crash_when_cancelled(), on_crash="isolate")
        await trio.sleep(1)
        assert len(supervisor) == 0
    assert caplog.messages == ["late crashed"]


async def test_a_child_stops_even_if_the_wait_for_that_is_cancelled(autojump_clock):
    stops = []
    async with open_supervisor() as supervisor:
        child = await supervisor.start("a", steady, "a", stops)
        with trio.move_on_after(0.5):
            await child.stop()
        assert (stops, len(supervisor)) == ([("a", 0)], 1)
        await child.stop()
        await child.stop()
        assert (trio.current_time(), len(supervisor)) == (1, 0)


async def test_an_isolated_crash_is_logged_and_costs_nothing_else(caplog, autojump_clock):
    starts = []
    async with open_supervisor() as supervisor:
        await supervisor.start("a", steady, "a", [])
        await supervisor.start("b", crashing, [1], starts, on_crash="isolate")
        await trio.sleep(10)
        assert (len(supervisor), starts) == (1, [0])
    assert [(each.message, each.exc_info[0]) for each in caplog.records] == [("b crashed", Crash)]


async def supervise_crashes(lifetimes, starts, restart):
    async with open_supervisor() as supervisor:
        child = await supervisor.start("child", crashing, lifetimes, starts, on_crash=restart)
        await trio.sleep(100)
    return child


@pytest.mark.parametrize(
    ("lifetimes", "expected"),
    [([1, 1], [0, 2, 4]), ([4] * 5, [0, 5, 10, 15, 20, 25]), ([0, 0, 10, 0], [0, 1, 2, 13, 14])],
)
async def test_crashes_within_the_budget_are_restarted(lifetimes, expected, autojump_clock):
    starts = []
    child = await supervise_crashes(lifetimes, starts, Restart(times=2, period=10, pause=1))
    assert (starts, child.value) == (expected, len(expected))


@pytest.mark.parametrize(("times", "expected"), [(0, [0]), (2, [0, 2, 4])])
async def test_a_crash_past_the_budget_escalates(times, expected, autojump_clock):
    starts = []
    with pytest.raises(Crash):
        await supervise_crashes([1] * 9, starts, Restart(times, period=10, pause=1))
    assert (starts, trio.current_time()) == (expected, expected[-1] + 1)


async def test_a_stop_during_the_pause_means_no_restart(autojump_clock):
    starts = []
    await supervise_crashes([1], starts, Restart(pause=500))
    assert (starts, trio.current_time()) == ([0], 100)


@pytest.mark.parametrize("job", [bad_clean_up, bad_clean_up_in_a_task])
@pytest.mark.parametrize("on_crash", ["isolate", Restart()])
async def test_a_crash_during_a_stop_stays_contained(job, on_crash, caplog, autojump_clock):
    async with open_supervisor() as supervisor:
        child = await supervisor.start("child", job, on_crash=on_crash)
        await child.stop()
        await trio.sleep(1)
    assert (len(caplog.records), trio.current_time()) == (1, 1)


async def test_crashes_during_the_stop_are_all_raised_and_the_order_holds(autojump_clock):
    stops = []
    with pytest.RaisesGroup(Crash, Crash, flatten_subgroups=True):
        async with open_supervisor() as supervisor:
            await supervisor.start("a", steady, "a", stops)
            await supervisor.start("bare", bad_clean_up)
            await supervisor.start("b", steady, "b", stops)
            await supervisor.start("grouped", bad_clean_up_in_a_task)
    assert stops == [("b", 0), ("a", 1)]

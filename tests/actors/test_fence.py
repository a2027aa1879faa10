from contextlib import suppress
from functools import partial

import pytest
import trio

from actors import Fence, FenceRaised
from tests.support.scheduling import run_seeded

SEEDS = range(20)


class NaiveFence:
    """The obvious fence, which trusts `cancelled_caught`."""

    def __init__(self):
        self.tickets = 0
        self._scope = trio.CancelScope()

    async def admit(self, wait):
        with self._scope:
            await wait()
        if self._scope.cancelled_caught:
            raise FenceRaised
        self.tickets += 1

    def raise_(self):
        self._scope.cancel()


async def race(fence):
    """One event wakes a worker and a watcher. Returns the tickets counted, then those held."""
    go, counted = trio.Event(), []

    async def worker():
        with suppress(FenceRaised):
            await fence.admit(go.wait)

    async def watcher():
        await go.wait()
        fence.raise_()
        counted.append(fence.tickets)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(worker)
        nursery.start_soon(watcher)
        await trio.sleep(1)
        go.set()
    return counted[0], fence.tickets


def test_work_is_counted_or_refused_in_every_order():
    assert {run_seeded(seed, race, Fence()) for seed in SEEDS} == {(1, 1), (0, 0)}


def test_trusting_cancelled_caught_lets_work_in_behind_the_count():
    assert {run_seeded(seed, race, NaiveFence()) for seed in SEEDS} == {(1, 1), (0, 1)}


def test_a_seed_replays_its_order():
    first, again = ([run_seeded(seed, race, Fence()) for seed in SEEDS] for _ in range(2))
    assert first == again


async def test_a_raised_fence_refuses_at_once_until_it_is_lowered(autojump_clock):
    fence = Fence()
    fence.raise_()
    with pytest.raises(FenceRaised):
        await fence.admit(trio.sleep_forever)
    fence.lower()
    with await fence.admit():
        assert (fence.tickets, trio.current_time()) == (1, 0)
    assert fence.tickets == 0


async def test_raising_refuses_those_who_wait_and_spares_admitted_work(autojump_clock):
    fence, outcomes = Fence(), []

    async def work(wait):
        try:
            with await fence.admit(partial(trio.sleep, wait)):
                await trio.sleep(10)
            outcomes.append(("done", trio.current_time()))
        except FenceRaised:
            outcomes.append(("refused", trio.current_time()))

    async with trio.open_nursery() as nursery:
        for wait in (0, 5, 5):
            nursery.start_soon(work, wait)
        await trio.sleep(1)
        fence.raise_()
        assert fence.tickets == 1
        fence.lower()
    assert (outcomes, fence.tickets) == ([("refused", 1), ("refused", 1), ("done", 10)], 0)


async def test_a_wait_that_is_cancelled_or_fails_takes_no_ticket(autojump_clock):
    async def broken():
        raise OSError("broken")

    fence = Fence()
    with trio.move_on_after(1) as outer:
        await fence.admit(trio.sleep_forever)
    with pytest.raises(OSError, match="broken"):
        await fence.admit(broken)
    assert (outer.cancelled_caught, fence.tickets) == (True, 0)


async def test_releasing_twice_releases_one_ticket():
    fence = Fence()
    await fence.admit()
    with await fence.admit() as ticket:
        ticket.release()
    assert fence.tickets == 1

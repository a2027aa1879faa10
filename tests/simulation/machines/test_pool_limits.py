from contextlib import nullcontext

import pytest

from craze.errors import Failure
from craze.tasks.pools import follow, in_job, start
from protocol.transfer import DailyCap
from tests.simulation.harness import is_caught
from tests.simulation.machines.pool_limits import LimitedHub, simulate_pool_limits


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 16), marks=pytest.mark.long)])
def test_the_invariants_hold_and_work_comes_home_from_several_jobs(seeds):
    assert max(map(simulate_pool_limits, seeds)) > 1


def test_a_job_keeps_a_host_that_was_loaded_by_a_last_try_whose_reply_was_lost():
    assert simulate_pool_limits(138171)


async def do_nothing(*_):
    pass


async def no_lock(job):
    return nullcontext()


async def no_cap(session_id):
    return DailyCap()


async def cap_with_own_use(session_id, cap_of=follow.daily_cap_of):
    return await cap_of("another session")


async def resume_as_restored(request):
    """A request that is sent again changes nothing."""
    in_job._set_up(request.settings)
    await in_job.ensure_host(in_job.saved_row(request.session_id) or await in_job._restore(request))


FAULTS = {
    "no hold": (start, "_is_daily_cap_used_up", bool, "past the cap", 1),
    "no cap": (start, "daily_cap_of", no_cap, "has no cap", 1),
    "own use": (follow, "daily_cap_of", cap_with_own_use, "counts twice", 1),
    "a stale cap": (follow.JobFollower, "_share_daily_cap", do_nothing, "misses some use", 5),
    "an unseen load": (start, "lock_job", no_lock, "work in it", 24),
}
"""The last member is a seed that catches it soon."""


@pytest.mark.long
@pytest.mark.parametrize("planted", FAULTS)
def test_a_fault_that_is_put_in_is_caught(planted, monkeypatch):
    owner, name, fault, complaint, first = FAULTS[planted]
    monkeypatch.setattr(owner, name, fault)
    assert is_caught(simulate_pool_limits, complaint, range(first, first + 500))


@pytest.mark.long
def test_a_load_that_is_sent_again_brings_what_was_tightened_meanwhile(monkeypatch):
    async def restore_and_fail(hub, request, restore=LimitedHub._restore):
        await restore(hub, request)
        await hub.tighten(request.session_id)
        raise Failure("the reply was lost")

    monkeypatch.setattr(LimitedHub, "_restore", restore_and_fail)
    monkeypatch.setattr(LimitedHub, "_tighten_soon", do_nothing)
    assert sum(map(simulate_pool_limits, range(6)))
    monkeypatch.setattr(in_job, "_resume_here", resume_as_restored)
    assert is_caught(simulate_pool_limits, "runs as it was")

"""Races, routines and pools, over random nights."""

import pytest
import trio

from craze.store.deferred import job_id
from craze.tasks import race
from craze.tasks.pools import follow, start
from craze.tasks.routines import occurrence
from tests.simulation.machines import pools
from tests.simulation.machines.pools import simulate_pool
from tests.simulation.tasks.races import simulate_race
from tests.simulation.tasks.routines import simulate_routine


@pytest.mark.parametrize("simulate", [simulate_race, simulate_routine, simulate_pool])
@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 100), marks=pytest.mark.long)])
def test_the_invariants_hold_and_most_runs_get_work_done(simulate, seeds):
    assert sum(map(bool, map(simulate, seeds))) > len(seeds) / 2


def test_a_job_is_removed_if_its_session_is_called_off_during_the_submission(monkeypatch):
    async def submit_slowly(hub, name, submit=pools.PoolHub.submit):
        await hub.call_off(hub.store.find(job_id(name)).action.session_id)
        await trio.sleep(10)
        await submit(hub, name)

    monkeypatch.setattr(pools.PoolHub, "submit", submit_slowly)
    monkeypatch.setattr(pools.PoolHub, "live_and_die", do_nothing)
    assert not any(map(simulate_pool, range(3)))


def any_pass_decides(entrants, *, is_decided=race.is_decided, **terms):
    return any(each.verdict == "passed" for each in entrants) or is_decided(entrants, **terms)


def first_pass(entrants):
    return next((each for each in entrants if each.verdict == "passed"), None)


async def do_nothing(*_):
    pass


async def let_go_at_once(follower):
    """The job goes while its host is still stopping."""
    follower._let_go("")
    return True


async def submit_unasked(record, pool, engine, next_status=start._next_status):
    """A killed hub's successor does not ask whether the job is there."""
    if record.job_pending:
        return await next_status(record, pool, engine)
    await engine.submit(record.job)
    return start.JobStatus("pending")


FAULTS = {
    "an early end": (simulate_race, race, "is_decided", any_pass_decides, "did not wait"),
    "no ranking": (simulate_race, race, "winner_of", first_pass, "pass beat"),
    "no claim": (simulate_routine, occurrence, "settled", lambda it, now: it, "twice|missed"),
    "overlaps": (simulate_routine, occurrence, "_overlap", lambda routine: None, "overlap"),
    "lost runs": (
        simulate_routine,
        occurrence,
        "_find_lost_sessions",
        do_nothing,
        "no run|overlap",
    ),
    "early removal": (simulate_pool, follow.JobFollower, "_end", let_go_at_once, "work in it"),
    "no lost node": (simulate_pool, follow.JobFollower, "_end_if_lost", do_nothing, "stuck"),
    "a second job": (simulate_pool, start, "_next_status", submit_unasked, "second job"),
}


@pytest.mark.long
@pytest.mark.parametrize("planted", FAULTS)
def test_a_fault_that_is_put_in_is_caught(planted, monkeypatch):
    simulate, owner, name, fault, complaint = FAULTS[planted]
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError, match=complaint):
        list(map(simulate, range(300)))

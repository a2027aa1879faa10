import math
from dataclasses import replace

import pytest
import trio

from craze.runner import post_delivery, steps
from craze.runner.assignment import _AssignmentActor
from craze.runner.leases import Lease, LeaseKeeper
from tests.simulation.harness import is_caught
from tests.simulation.runners import simulate_runners


@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 100), marks=pytest.mark.long)])
def test_the_invariants_hold_and_some_work_is_taken_over(seeds):
    assert sum(map(simulate_runners, seeds))


def test_a_comment_gets_all_its_time_to_arrive_after_a_lost_answer():
    simulate_runners(65992)


async def do_nothing(*_):
    pass


async def never(*_):
    await trio.sleep_forever()


async def never_beat(keeper, started):
    started(None)
    await trio.sleep_forever()


async def push_alone(keeper, update):
    await keeper._context.remote.push(update)


def lose_and_work_on(assignment, lost=steps.lost):
    return replace(lost(assignment), stopped=True)


FAULTS = {
    "no heartbeat": (LeaseKeeper, "beat", never_beat, "healthy runner"),
    "an early expiry": (Lease, "expires_at", 0, "before it had expired"),
    "no expiry": (Lease, "expires_at", math.inf, "got no answer"),
    "a bare push": (LeaseKeeper, "push_with", push_alone, "pushed without"),
    "no confirmation": (LeaseKeeper, "confirm", do_nothing, "commented without"),
    "no marker": (post_delivery, "_is_posted", do_nothing, "posted twice"),
    "no stop": (steps, "lost", lose_and_work_on, "two agents"),
    "no end": (LeaseKeeper, "end", do_nothing, "never ended"),
    "no withdrawal": (_AssignmentActor, "_wait_until_withdrawn", never, "closed issue"),
}


@pytest.mark.long
@pytest.mark.parametrize("planted", FAULTS)
def test_a_fault_that_is_put_in_is_caught(planted, monkeypatch):
    owner, name, fault, complaint = FAULTS[planted]
    monkeypatch.setattr(owner, name, fault)
    assert is_caught(simulate_runners, complaint)

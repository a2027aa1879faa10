"""The scheduler on the virtual clock: alone, and over random graphs with a hub that is killed."""

import pytest
import trio

from actors import open_tasks
from craze.client.dependencies import TurnFacts
from craze.errors import Failure
from craze.store.deferred import Condition, Deferred, ReloadSession
from craze.tasks.deferred import rules
from protocol.times import format_time
from tests.simulation.tasks import scheduler
from tests.simulation.tasks.scheduler import EPOCH, ModelWork, simulate_night


@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 200), marks=pytest.mark.long)])
def test_each_task_runs_once_and_in_order_however_often_the_hub_is_killed(seeds):
    assert sum(map(simulate_night, seeds)) > 2 * len(seeds)


@pytest.mark.long
@pytest.mark.parametrize(
    ("owner", "name", "fault", "complaint"),
    [
        (scheduler._Night, "is_first_prompt", lambda night, name: True, "prompt twice"),
        (rules, "_parents_in_wait", lambda *_: set(), "stuck"),
        (rules, "_busy_sessions", lambda records, now: {*now.working}, "too many"),
        (TurnFacts, "has_passed", property(lambda turns: turns.last), "too early|did not land"),
    ],
    ids=[
        "a second prompt is taken",
        "no slot for a child",
        "starts take no slot",
        "failure passes",
    ],
)
def test_a_fault_that_is_put_in_is_caught(owner, name, fault, complaint, monkeypatch):
    if name == "has_passed":  # The model's own verdict must not share the fault.
        real = TurnFacts.has_passed.fget
        monkeypatch.setattr(scheduler._Night, "is_done", lambda n, each: real(n.tasks[each].turns))
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError, match=complaint):
        list(map(simulate_night, range(500)))


class Loads(ModelWork):
    def __init__(self, *records, error=None):
        super().__init__(*records)
        self.begun, self.reported, self._error = [], [], error

    async def carry_out(self, record):
        self.begun.append((record.id, round(self.now() - EPOCH)))
        if self._error:
            raise self._error

    async def report_failure(self, record):
        self.reported.append(record.error)


def load(name, at=0, **when):
    condition = Condition(not_before=format_time(EPOCH + at), **when)
    return Deferred(id=name, created_at=format_time(EPOCH), when=condition, action=ReloadSession())


async def run_for(work, seconds):
    with trio.move_on_after(seconds):
        await work.run()


async def test_records_begin_at_their_times_and_a_group_is_spaced(autojump_clock):
    work = Loads(load("late", 20), *(load(name, spacing_group="claude") for name in "abc"))
    await run_for(work, 25)
    assert work.begun == [("a", 0), ("b", 5), ("c", 10), ("late", 20)]
    assert not work.records


async def test_an_idle_scheduler_reads_nothing_and_still_sees_a_new_record(autojump_clock):
    work = Loads()
    async with open_tasks() as tasks:
        tasks.start_soon(work.run)
        for _ in range(100):
            work.hosts_changed()
            await trio.sleep(1)
        assert work.looks == 1
        work.save(load("new"))
        await trio.sleep(2)
    assert work.begun == [("new", 100)]


async def test_a_time_that_passed_while_the_machine_slept_is_noticed(autojump_clock):
    work = Loads(load("morning", 8 * 3600))
    async with open_tasks() as tasks:
        tasks.start_soon(work.run)
        await trio.sleep(5)
        work.slept = 9 * 3600
        await trio.sleep(2)
    assert not work.records


@pytest.mark.parametrize(
    ("error", "times"),
    [(Failure("no"), [0, 30, 90]), (KeyError(), [0, 30, 90]), (rules.FinalFailure("no"), [0])],
)
async def test_a_failure_is_tried_again_and_then_kept_and_reported(autojump_clock, error, times):
    work = Loads(load("a"), error=error)
    await run_for(work, 200)
    assert [at for _, at in work.begun] == pytest.approx(times, abs=2)
    assert work.reported == [work.records["a"].error] == [str(error)]

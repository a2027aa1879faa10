"""The real scheduler, its rules and its start, over a random graph of tasks and a hub that dies.

The disk and the hosts are models, in which every step takes a random time. Cancelling the
scheduler stands for `kill -9`, since none of its code is shielded. Hosts outlive it, and so does a
prompt that is already on its way to one.
"""

from collections import Counter
from dataclasses import dataclass, replace

import trio

from actors import Latest, Reply
from craze.client.dependencies import DependencyGraph, TurnFacts
from craze.client.roster.rows import RosterView
from craze.errors import Failure
from craze.hub.scheduler import run_scheduler, situation_of
from craze.store.deferred import Condition, Deferred, DeferredListing, StartSession, task_id
from craze.tasks.deferred.landing import after_landing
from craze.tasks.deferred.start import start_session
from protocol.control.errors import Refusal
from protocol.control.launch import LaunchSpec
from protocol.control.results import ResultSummary
from protocol.times import format_time
from tests.simulation.harness import simulation
from tests.simulation.seeded_random import SeededRandom
from tests.support.scheduling import run_seeded

EPOCH = 1_800_000_000
_NIGHT_SECONDS = 500
_AGENT_START_SECONDS = 0.5
_DELIVERY_SECONDS = 3


class ModelWork:
    """The scheduler's outside world, on the virtual clock. A subclass gives it its actions."""

    def __init__(self, *records):
        self.records = {record.id: record for record in records}
        self.writes = self.looks = self.slept = 0
        self.roster = Latest(RosterView())

    async def pause(self):
        await trio.lowlevel.checkpoint()

    def now(self):
        return EPOCH + trio.current_time() + self.slept

    def stamp(self):
        return self.writes

    def save(self, record):
        self.records[record.id] = record
        self.writes += 1

    def hosts_changed(self):
        self.roster.publish(replace(self.roster.value, cursor=self.roster.value.cursor + 1))

    async def listing(self):
        self.looks += 1
        await self.pause()
        return DeferredListing(tuple(self.records.values()))

    async def situation(self, records):
        return situation_of(
            records, DependencyGraph(records, lambda _: TurnFacts()), (), self.now()
        )

    async def swap(self, old, new):
        await self.pause()
        if self.records.get(old.id) != old:
            return False
        self.save(new or old)
        if new is None:
            del self.records[old.id]
        return True

    async def report_failure(self, record):
        await self.pause()

    async def run(self):
        await run_scheduler(lambda _: None, self, self.roster)


@dataclass
class _Task:
    after: tuple
    lands: bool
    fails: bool
    parent: str = ""
    turns: TurnFacts = TurnFacts()  # noqa: RUF009 - it is frozen
    has_spawn_failed: bool = False
    conflicts: bool = False
    has_landed: bool = False
    is_waiting_for_child: bool = False


class _Night(ModelWork):
    def __init__(self, seed, hosts):
        super().__init__()
        self.random, self.hosts = SeededRandom(seed), hosts
        self.max_working = self.random.randint(1, 3)
        self.tasks, self.prompts = {}, Counter()

    async def pause(self, longest=0.2):
        await trio.sleep(self.random.uniform(0, longest))

    def submit(self, parent=""):
        name, earlier = f"s{len(self.tasks):02}", [] if parent else [*self.tasks]
        after = tuple(self.random.sample(earlier, min(len(earlier), self.random.randint(0, 2))))
        task = _Task(after, self.random.random() < 0.5, self.random.random() < 0.1, parent)
        self.tasks[name], task.conflicts = task, self.random.chance(0.1)
        start = StartSession(workspace="/work", spec=LaunchSpec(), prompt=name, land=task.lands)
        when, at = Condition(after=after, needs_slot=True), format_time(self.now())
        self.save(
            Deferred(id=task_id(name), session_id=name, created_at=at, when=when, action=start)
        )
        return task

    def graph(self, records):
        return DependencyGraph(records, lambda name: self.tasks[name].turns)

    async def situation(self, records):
        await self.pause()
        lineages = {name: [task.parent] for name, task in self.tasks.items() if task.parent}
        situation = situation_of(records, self.graph(records), self.tasks, self.now())
        return replace(situation, max_working=self.max_working, ancestors=lineages)

    async def carry_out(self, record):
        task = self.tasks[record.session_id]
        if isinstance(record.action, StartSession):
            return await start_session(record, record.action, _Steps(self, record.session_id))
        self.require(task.turns.has_passed, "a task landed that had not passed")
        await self.pause(1)
        reason = "conflict" if task.conflicts else self.random.choice(["", "", "", "busy"])
        task.has_landed |= not reason
        await self.pause()  # A hub that is killed here lands it again, and finds no changes.
        return after_landing(record, reason, reason, self.now())

    def require(self, condition, complaint):
        """Fail outside the scheduler, which would take an error for a failure of its action."""

        async def complain():
            raise AssertionError(complaint)

        if not condition:
            self.hosts.start_soon(complain)

    def is_done(self, name):
        task = self.tasks[name]
        return task.turns.has_passed and task.has_landed == task.lands

    def is_first_prompt(self, name):
        return not self.tasks[name].turns.was_prompted

    async def work_on(self, name, reply):
        task = self.tasks[name]
        await self.pause(_DELIVERY_SECONDS)
        if not self.is_first_prompt(name):
            reply.refuse(Refusal("already_submitted", "it has had its first prompt"))
            return
        reply.send(None)
        self.prompts[name] += 1
        assert self.prompts[name] == 1, f"{name} got its prompt twice"
        assert all(map(self.is_done, task.after)), f"{name} began too early"
        task.turns = TurnFacts(has_host=True, has_more=True)
        at_work = [
            t for t in self.tasks.values() if t.turns.has_more and not t.is_waiting_for_child
        ]
        # A parent takes its slot back without asking, so each may be one too many for a moment.
        parents = {t.parent for t in self.tasks.values()} & {*self.tasks}
        back = sum(self.tasks[each] in at_work for each in parents)
        assert len(at_work) - back <= self.max_working, "too many work at once"
        self.hosts_changed()
        await self.pause(2)
        if not task.parent and self.random.random() < 0.3:
            child, task.is_waiting_for_child = self.submit(parent=name), True
            while not child.turns.last:
                await self.roster.wait_past(self.roster.value)
            task.is_waiting_for_child = False
        last = ResultSummary(status="failed" if task.fails else "completed")
        task.turns = TurnFacts(has_host=True, last=last)
        self.hosts_changed()


class _Steps:
    def __init__(self, night, name):
        self._night, self._name, self._task = night, name, night.tasks[name]

    def was_prompted(self):
        return self._task.turns.was_prompted

    def is_withdrawn(self):
        return False

    async def find_host(self):
        await self._night.pause()
        return "socket" if self._task.turns.has_host else None

    async def spawn_host(self):
        task = self._task
        if not task.has_spawn_failed and self._night.random.random() < 0.1:
            task.has_spawn_failed = True
            raise Failure("no host")
        task.turns = replace(task.turns, has_host=True)
        await self._night.pause(1)
        return "socket"

    async def await_agent(self, socket):
        await trio.sleep(_AGENT_START_SECONDS)

    async def send_prompt(self, socket):
        self._night.hosts.start_soon(self._night.work_on, self._name, reply := Reply())
        await reply.wait()

    async def await_saved(self):
        await self._night.pause()


async def _run_night(seed):
    async with trio.open_nursery() as hosts:
        night = _Night(seed, hosts)
        for _ in range(night.random.few(2, 10)):
            night.submit()
        for _ in range(night.random.few(0, 20)):
            with trio.move_on_after(night.random.uniform(0, 3)):
                await night.run()
        hosts.start_soon(night.run)
        while trio.current_time() < _NIGHT_SECONDS and not _is_over(night):
            await trio.sleep(3)
            night.slept += 15  # A retry is then due sooner, and fewer idle ticks are run.
        hosts.cancel_scope.cancel()
    assert _is_over(night), f"work is stuck: {[*night.records]}"
    for name, task in night.tasks.items():
        is_blocked = not all(map(night.is_done, task.after))
        assert night.prompts[name] == (not is_blocked), f"{name} was lost"
        should_land = task.lands and task.turns.has_passed and not task.conflicts
        assert task.has_landed == should_land, f"{name} did not land"
    return len(night.prompts)


def _is_over(night):
    graph = night.graph(night.records.values())
    return all(graph.progress_of(name).state != "under way" for name in night.tasks)


def simulate_night(seed):
    """Return how many tasks ran."""
    with simulation("scheduler", seed):
        return run_seeded(seed, _run_night, seed)

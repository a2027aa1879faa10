"""The real records that start sessions in a pool and follow their jobs, under a hub that dies.

The engine, the jobs and the links to them are models. The engine may have room for fewer jobs than
there are. Each call takes time, and may fail before or after it has had its effect. A job's node
may be lost, and a person may call a session off.
"""

from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import trio

from actors import Latest, open_tasks
from craze.client.pools.engine import JobStatus
from craze.client.roster.from_hubs import MachineRoster
from craze.errors import Failure
from craze.store.config_tables import MachineConfig, PoolConfig
from craze.store.copies import copy_of, save_copy
from craze.store.deferred import Condition, Deferred, StartSession, job_id, task_id
from craze.tasks.pools import follow, start
from protocol.codec import to_json
from protocol.control.hub import HostFacts, RosterRow
from protocol.control.launch import LaunchSpec
from protocol.control.session_info import SessionRow
from protocol.times import format_time
from protocol.transfer import Room, StartInJob, WorkState
from tests.simulation.harness import empty_home, simulation
from tests.simulation.seeded_random import SeededRandom
from tests.simulation.tasks.mortal_hub import MortalHub
from tests.support.scheduling import run_seeded
from tests.support.scripted_host import INFO

_NIGHT_SECONDS = 3000


def _row(activity):
    row = SessionRow(**vars(INFO), title="", activity=activity, foreign_turn=False, pending_asks=0)
    blank = dict.fromkeys(("craze_version", "provider", "workspace", "started_at"), "")
    facts = HostFacts(**blank, pid=1, protocol=1, ready=True)
    fields = {"host_id": INFO.host_id, "session_id": "", "host": facts, "row": to_json(row)}
    return RosterRow(**fields, status="reachable", approximate=False)


_ROWS = {"working": (_row("working"),), "idle": (_row("idle"),)}


@dataclass
class Job:
    session_id: str
    runs_at: float
    is_placed: bool = False
    is_lost: bool = False
    is_removed: bool = False
    session: str = ""
    """In turn: working, idle, stopping and gone."""
    work: int = 0
    """It grows at the turn's end, and again as the host stops."""
    work_here: int = 0
    rosters: Latest = field(default_factory=lambda: Latest((MachineRoster(None),)))

    @property
    def takes_room(self):
        return self.is_placed and not (self.is_lost or self.is_removed)


class PoolHub(MortalHub):
    pool = PoolConfig(engine="nomad")

    def __init__(self, rng, cluster):
        super().__init__(rng)
        self.jobs, self.jobs_due, self.called_off = {}, Counter(), set()
        self.cluster, self.room = cluster, rng.choice([1, 2])
        self.failure_odds, self.calm_from = rng.choice([0, 0.05]), None

    def stand_ins(self):
        return {
            start: [
                *("pool_named", "new_job_name", "engine_of", "carry_commit"),
                *("send_request", "bring_home", "run_craze"),
            ],
            follow: [
                *("engine_of", "open_rosters", "ask_machine"),
                *("exchange_with_copy", "send_notification"),
            ],
        }

    async def travel(self):
        await self.pause()
        if self.rng.chance(self.failure_odds):
            raise Failure("no answer")

    # The engine.

    def pool_named(self, name, config):
        return self.pool

    def new_job_name(self, short_id):
        return self.rng.name(f"craze-{short_id}-")

    def engine_of(self, pool, env):
        return self

    def route(self, place):
        return MachineConfig(command=("exec", place))

    async def pinned(self):
        await self.travel()
        return self.pool

    async def submit(self, name):
        await self.travel()
        session_id = self.store.find(job_id(name)).action.session_id
        self.jobs_due[session_id] -= 1
        self.require(self.jobs_due[session_id] >= 0, "a second job was submitted")
        self.jobs[name] = job = Job(session_id, trio.current_time() + self.rng.choice([0, 0, 3]))
        if self.rng.chance(0.2):
            self.cluster.start_soon(self._lose_node, job)
        await self.travel()

    async def status(self, name):
        await self.travel()
        if (job := self.jobs.get(name)) is None or job.is_removed:
            return JobStatus("missing")
        if job.is_lost:
            return JobStatus("ended", "its node is down")
        has_room = sum(each.takes_room for each in self.jobs.values()) < self.room
        job.is_placed |= has_room and trio.current_time() >= job.runs_at
        return JobStatus("running" if job.is_placed else "pending", f"room: {has_room}", name)

    async def remove(self, name):
        await self.travel()
        if job := self.jobs.get(name):
            copy, dropped = copy_of(job.session_id), {*self.called_off, *self.given_up}
            is_unwanted = not (copy and copy.job == name) and job.session_id in dropped
            is_home = job.session == "gone" and job.work_here == job.work
            self.require(job.is_lost or is_unwanted or is_home, "a job went with work in it")
            job.is_removed = True
        await self.travel()

    # A job.

    async def _lose_node(self, job):
        await self.pause(10)
        job.is_lost = True
        job.rosters.publish((replace(job.rosters.value[0], trouble="no route"),))

    def start_host(self, job):
        job.session = "working"
        self.cluster.start_soon(self._run_session, job)

    async def _run_session(self, job):
        for state, more_work in [("working", 0), ("idle", 1), ("stopping", 0), ("gone", 1)]:
            if job.is_lost:
                return
            job.session, job.work = state, job.work + more_work
            rows = tuple(replace(row, session_id=job.session_id) for row in _ROWS.get(state, ()))
            job.rosters.publish((MachineRoster(None, rows, loaded=True),))
            await self.spend_time(job)

    async def spend_time(self, job):
        await self.pause(2)

    async def reach_job(self, route):
        await self.travel()
        if not (job := self.jobs[route.command[-1]]).takes_room:
            raise Failure("no route")
        return job

    async def carry_commit(self, machine, *_, **__):
        await self.reach_job(machine.route)
        return SimpleNamespace(directory="/work", base="main")

    async def send_request(self, machine, request):
        job = await self.reach_job(machine.route)
        if isinstance(request, StartInJob) and not job.session:
            self.start_host(job)
        await self.travel()

    async def ask_machine(self, machine, request, answer):
        job = await self.reach_job(machine.route)
        return Room(cores=1, load=0, free_bytes=0, sessions=int(job.session != "gone"))

    async def run_craze(self, route, arguments):
        await self.reach_job(route)

    async def bring_home(self, session_id):
        with await follow.lock_copy(session_id):
            await self.exchange_with_copy(session_id, None)

    async def exchange_with_copy(self, session_id, report):
        if (copy := copy_of(session_id)).is_gone:
            return
        seen = replace(job := await self.reach_job(copy.route))
        await self.fetch(job)
        job.work_here, is_busy = seen.work, seen.session == "working"
        save_copy(
            replace(copy_of(session_id), is_in_a_turn=is_busy, agreed=WorkState(tip="", tree=""))
        )

    async def fetch(self, job):
        await self.travel()

    @asynccontextmanager
    async def open_rosters(self, machines, kind):
        yield self.jobs[machines[0].route.command[-1]].rosters

    async def send_notification(self, notification, config):
        await self.pause()

    # The user.

    def new_session(self, session_id):
        action = StartSession(workspace="/work", spec=LaunchSpec(pool="p"), prompt="go")
        task = {"id": task_id(session_id), "session_id": session_id, "action": action}
        self.store.save(Deferred(**task, created_at=format_time(self.now()), when=Condition()))
        self.jobs_due[session_id] += 1
        if self.rng.chance(0.2):
            self.cluster.start_soon(self.call_off, session_id)

    async def call_off(self, session_id):
        await self.pause(10)
        if self.store.withdraw(session_id):
            self.called_off.add(session_id)


async def run_night(rng, kind, session_count):
    """Return how many jobs brought work home."""
    sessions = [f"01900000-0000-7000-8000-00000000000{each}" for each in range(session_count)]
    async with open_tasks() as cluster:
        hub = kind(rng, cluster)
        with hub.standing_in(hub.stand_ins()):
            for each in sessions:
                hub.new_session(each)
            await hub.live_and_die(rng.few(1, 16), 5)
            cluster.start_soon(hub.run)
            hub.calm_from = trio.current_time()
            while trio.current_time() < _NIGHT_SECONDS and hub.has_work():  # noqa: ASYNC110
                await trio.sleep(3 + trio.current_time() / 10)
            cluster.cancel_scope.cancel()
    assert not hub.any_pending(), f"work is stuck: {hub.store.listing().records}"
    assert all(job.is_removed for job in hub.jobs.values()), "a job was left behind"
    for each in sessions:
        copy = copy_of(each)
        assert copy or each in (*hub.called_off, *hub.given_up), "a session vanished"
        assert not copy or copy.is_gone, "a copy still names a job that has gone"
    return sum(job.work_here > 0 for job in hub.jobs.values())


def simulate_pool(seed):
    with simulation("pools", seed), empty_home():
        rng = SeededRandom(seed)
        return run_seeded(seed, run_night, rng, PoolHub, rng.choice([1, 1, 1, 1, 1, 2, 3]))

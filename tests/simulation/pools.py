"""The real records that start a session in a pool and follow its job, under a hub that dies.

The engine, the job and the link to it are models. Each call takes time, and may fail before or
after it has had its effect. The job's node may be lost, and a person may call the session off.
"""

from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from types import SimpleNamespace

import trio

from actors import Latest, open_tasks
from craze.client.pools.engine import JobStatus
from craze.client.roster.from_hubs import MachineRoster
from craze.errors import Failure
from craze.store.config_tables import MachineConfig, PoolConfig
from craze.store.copies import copy_of, save_copy
from craze.store.deferred import Condition, Deferred, StartSession, task_id
from craze.tasks.pools import follow, start
from protocol.codec import to_json
from protocol.control.hub import HostFacts, RosterRow
from protocol.control.launch import LaunchSpec
from protocol.control.session_info import SessionRow
from protocol.times import format_time
from protocol.transfer import Room, StartInJob
from tests.simulation.harness import empty_home, simulation
from tests.simulation.hub import MortalHub
from tests.simulation.seeded_random import SeededRandom
from tests.support.scheduling import run_seeded
from tests.support.scripted_host import INFO

_SESSION = "01900000-0000-7000-8000-000000000001"
_NIGHT_SECONDS = 1000
_STAND_INS = {
    start: ["pool_named", "engine_of", "carry_commit", "send_request", "bring_home", "run_craze"],
    follow: ["engine_of", "open_rosters", "ask_machine", "exchange_with_copy", "send_notification"],
}


def _row(activity):
    row = SessionRow(**vars(INFO), title="", activity=activity, foreign_turn=False, pending_asks=0)
    blank = dict.fromkeys(("craze_version", "provider", "workspace", "started_at"), "")
    facts = HostFacts(**blank, pid=1, protocol=1, ready=True)
    fields = {"host_id": INFO.host_id, "session_id": _SESSION, "host": facts, "row": to_json(row)}
    return RosterRow(**fields, status="reachable", approximate=False)


_ROWS = {"working": (_row("working"),), "idle": (_row("idle"),)}


@dataclass
class _Job:
    runs_at: float
    is_lost: bool = False
    is_removed: bool = False
    session: str = ""
    """In turn: working, idle, stopping and gone."""
    work: int = 0
    """It grows at the turn's end, and again as the host stops."""


class _Hub(MortalHub):
    pool = PoolConfig(engine="nomad")

    def __init__(self, rng, cluster):
        super().__init__(rng)
        self.jobs, self.work_here, self.is_called_off = {}, 0, False
        self._cluster, self._rosters = cluster, Latest((MachineRoster(None),))
        self._failure_odds = rng.choice([0, 0.05])

    async def _travel(self):
        await self.pause()
        if self.rng.chance(self._failure_odds):
            raise Failure("no answer")

    # The engine.

    def pool_named(self, name, config):
        return self.pool

    def engine_of(self, pool, env):
        return self

    def route(self, place):
        return MachineConfig(command=("exec", place))

    async def pinned(self):
        await self._travel()
        return self.pool

    async def submit(self, name):
        await self._travel()
        self.require(not self.jobs, "a second job was submitted")
        self.jobs[name] = job = _Job(trio.current_time() + self.rng.choice([0, 0, 3]))
        if self.rng.chance(0.2):
            self._cluster.start_soon(self._lose_node, job)
        await self._travel()

    async def status(self, name):
        await self._travel()
        if (job := self.jobs.get(name)) is None or job.is_removed:
            return JobStatus("missing")
        if job.is_lost:
            return JobStatus("ended", "its node is down")
        return JobStatus("pending" if trio.current_time() < job.runs_at else "running", place=name)

    async def remove(self, name):
        await self._travel()
        if job := self.jobs.get(name):
            is_unwanted = not copy_of(_SESSION) and (self.is_called_off or self.given_up)
            is_home = job.session == "gone" and self.work_here == job.work
            self.require(job.is_lost or is_unwanted or is_home, "a job went with work in it")
            job.is_removed = True
        await self._travel()

    # The job.

    async def _lose_node(self, job):
        await self.pause(10)
        job.is_lost = True
        self._rosters.publish((replace(self._rosters.value[0], trouble="no route"),))

    async def _run_session(self, job):
        for state, more_work in [("working", 0), ("idle", 1), ("stopping", 0), ("gone", 1)]:
            if job.is_lost:
                return
            job.session, job.work = state, job.work + more_work
            self._rosters.publish((MachineRoster(None, _ROWS.get(state, ()), loaded=True),))
            await self.pause(2)

    async def _reach_job(self):
        await self._travel()
        *_, job = self.jobs.values()
        if job.is_lost or job.is_removed:
            raise Failure("no route")
        return job

    async def carry_commit(self, *_, **__):
        await self._reach_job()
        return SimpleNamespace(directory="/work", base="main")

    async def send_request(self, machine, request):
        job = await self._reach_job()
        if isinstance(request, StartInJob) and not job.session:
            job.session = "working"
            self._cluster.start_soon(self._run_session, job)
        await self._travel()

    async def ask_machine(self, machine, request, answer):
        job = await self._reach_job()
        return Room(cores=1, load=0, free_bytes=0, sessions=int(job.session != "gone"))

    async def run_craze(self, route, arguments):
        await self._reach_job()

    async def bring_home(self, session_id):
        with await follow.lock_copy(session_id):
            await self.exchange_with_copy(session_id, None)

    async def exchange_with_copy(self, session_id, report):
        job = replace(await self._reach_job())
        await self._travel()
        self.work_here = job.work
        save_copy(replace(copy_of(session_id), is_in_a_turn=job.session == "working"))

    @asynccontextmanager
    async def open_rosters(self, machines, kind):
        yield self._rosters

    async def send_notification(self, notification, config):
        await self.pause()

    async def call_off(self):
        await self.pause(10)
        self.is_called_off |= self.store.withdraw(_SESSION)


async def _run(rng):
    async with open_tasks() as cluster:
        hub = _Hub(rng, cluster)
        with hub.standing_in(_STAND_INS):
            action = StartSession(workspace="/work", spec=LaunchSpec(pool="p"), prompt="go")
            task = {"id": task_id(_SESSION), "session_id": _SESSION, "action": action}
            hub.store.save(Deferred(**task, created_at=format_time(hub.now()), when=Condition()))
            if rng.chance(0.2):
                cluster.start_soon(hub.call_off)
            await hub.live_and_die(rng.few(1, 16), 5)
            cluster.start_soon(hub.run)
            while trio.current_time() < _NIGHT_SECONDS and hub.has_work():  # noqa: ASYNC110
                await trio.sleep(3 + trio.current_time() / 10)
            cluster.cancel_scope.cancel()
    assert not hub.any_pending(), f"work is stuck: {hub.store.listing().records}"
    assert all(job.is_removed for job in hub.jobs.values()), "a job was left behind"
    copy = copy_of(_SESSION)
    assert copy or hub.is_called_off or hub.given_up, "the session vanished"
    assert not copy or copy.is_gone, "the copy still names a job that has gone"
    return hub.work_here > 0


def simulate_pool(seed):
    """Return whether any work came home."""
    with simulation("pools", seed), empty_home():
        return run_seeded(seed, _run, SeededRandom(seed))

"""A real routine that is due each minute, a hub that dies, and a wall clock that jumps.

Meanwhile a person pauses it, resumes it and runs it by hand. Its precheck and sessions are models.
"""

from collections import Counter
from types import SimpleNamespace

import trio

from actors import open_tasks
from craze.errors import Failure
from craze.store.routines import Routine, read_routine, save_routine
from craze.tasks.routines import changes, occurrence
from protocol.control.launch import LaunchSpec
from protocol.control.workspace import Checked
from protocol.times import parse_time
from tests.simulation.harness import empty_home, simulation
from tests.simulation.seeded_random import SeededRandom
from tests.simulation.tasks.mortal_hub import MortalHub
from tests.support.scheduling import run_seeded

_NAME = "nightly"
_STAND_INS = {
    occurrence: [
        "create_session",
        "run_shell",
        "is_at_work",
        "read_fleet",
        "send_notification",
    ],
    changes: ["reach_hub"],
}


class _Hub(MortalHub):
    def __init__(self, rng):
        super().__init__(rng)
        self.ends_at, self.titles, self.started_for = {}, {}, Counter()

    async def create_session(self, dialer, call):
        routine = read_routine(_NAME)
        run = next(r for r in reversed(routine.runs) if r.status == "starting")
        self.require(routine.state == "active" or not run.due_at, "it ran though it was paused")
        await self.pause()
        if self.rng.chance(0.1):
            raise Failure("no host")
        self.require(not any(map(self.is_at_work, self.ends_at)), "two runs overlap")
        if run.due_at:
            self.started_for[run.due_at] += 1
            self.require(self.started_for[run.due_at] == 1, f"{run.due_at} ran twice")
            self.require(parse_time(run.due_at) <= parse_time(run.at), "it ran before its time")
        self.titles[call.spec.worktree] = session_id = self.rng.name("session-")
        self.ends_at[session_id] = trio.current_time() + self.rng.choice([2, 2, 8, 20])
        await self.pause(2)
        return SimpleNamespace(session=SimpleNamespace(session_id=session_id))

    async def run_shell(self, command, directory, **_):
        await self.pause(2)
        return Checked(self.rng.choice([0, 0, 0, 0, 1, 127]), "")

    def is_at_work(self, session_id):
        return trio.current_time() < self.ends_at[session_id]

    def read_fleet(self):
        return self

    def find(self, title):
        if title not in self.titles:
            raise Failure("no such session")
        return SimpleNamespace(id=self.titles[title])

    async def send_notification(self, notification, config):
        await self.pause()

    async def reach_hub(self, *, start):
        await self.pause()


async def _be_the_person(hub, commands):
    for _ in range(hub.rng.few(2, 14)):
        await hub.pause(3)
        match hub.rng.randrange(8):
            case 0:
                await changes.pause_routine(_NAME)
            case 1:
                await changes.resume_routine(_NAME)
            case 2:
                commands.start_soon(occurrence.run_now, _NAME)
            case _:
                hub.slept += hub.rng.choice([60, 60, 60, 3600, -90])


async def _run(rng):
    hub = _Hub(rng)
    with hub.standing_in(_STAND_INS):
        precheck = "anything-new" if rng.chance(0.5) else ""
        routine = Routine(
            name=_NAME,
            state="paused",
            cron="* * * * *",
            zone="UTC",
            directory="/work",
            spec=LaunchSpec(),
            prompt="tidy",
            precheck=precheck,
        )
        save_routine(changes.settled(routine, hub.now()))
        await changes.resume_routine(_NAME)
        hub.slept += 60
        async with trio.open_nursery() as commands:
            commands.start_soon(_be_the_person, hub, commands)
            await hub.live_and_die(rng.few(1, 12), 6)
        await _check_that_it_catches_up(hub)
    return len(hub.ends_at)


async def _check_that_it_catches_up(hub):
    """However the night went, a day of missed times makes one run."""
    if read_routine(_NAME).state != "active":
        await changes.resume_routine(_NAME)
    before = len(read_routine(_NAME).runs)
    hub.slept += 86_400 - hub.now() % 60 + 1
    async with open_tasks() as tasks:
        tasks.start_soon(hub.run)
        await trio.sleep(7)
    runs = read_routine(_NAME).runs
    assert len(runs) == before + 1, f"the missed times made {len(runs) - before} runs"
    assert {*hub.titles.values()} <= {run.session_id for run in runs}, "a session belongs to no run"


def simulate_routine(seed):
    """Return how many sessions the routine started."""
    with simulation("routines", seed), empty_home():
        return run_seeded(seed, _run, SeededRandom(seed))

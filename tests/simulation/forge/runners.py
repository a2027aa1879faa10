"""Real runners that share one issue by its lease, and are killed, cut off and wrong about the time.

The poller, the assignment, its records, its lease and its comments are real. The forge and git are
models, and so is a turn: the agent works for a while, and the result is pushed under the lease.
"""

import time
from collections import Counter
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import trio

from actors import open_tasks
from craze.forge.git_remote import GitRemote, RefUpdate
from craze.forge.profiles import Profile
from craze.runner import assignment, poller, steps
from craze.runner.comments import marker_of
from craze.runner.context import RunnerContext
from craze.runner.record import AssignmentFiles
from craze.workspace.repository import Repository
from tests.simulation.forge.issue_model import ADDRESS, CLAIM, ForgeLink, ModelForge, ModelGit
from tests.simulation.harness import empty_home, simulation
from tests.simulation.seeded_random import SeededRandom
from tests.support.scheduling import run_seeded
from tests.support.scripted_host import NEW_YEAR

LEASE, _POLL, _SMALL_SKEW, _PATIENCE = 60, 8, 5, 600
_PROFILE = Profile(trusted=("ann",), ci_interval=_POLL)
_skew = ContextVar("skew", default=0)


class Machine(ForgeLink):
    """Its sessions outlive its runner."""

    def __init__(self, forge, rng, name, skew):
        super().__init__(forge, rng, name)
        self.skew, self.is_up, self.sessions, self.turn_ends = skew, False, set(), {}

    async def run(self):
        """Cancelling this stands for `kill -9`."""
        _skew.set(self.skew)
        context = RunnerContext(
            profile=_PROFILE,
            read_profile=lambda: _PROFILE,
            runner_name="runner",
            lease_seconds=LEASE,
            clone=Repository(Path(), Path(), Path()),
            forge=self,
            remote=GitRemote(ModelGit(Path(), link=self), ADDRESS, "token", "origin"),
            records=AssignmentFiles(self.login, "code"),
            slots=trio.CapacityLimiter(1),
            once=False,
            credentials=_NoCredentials(),
        )
        self.is_up, self.troubled_at = True, trio.current_time()
        try:
            await poller.run_runner(context, _POLL)
        finally:
            self.is_up = False

    async def suffer(self, calm):
        """Be killed and cut off until the calm, which the first machine is sure to live to see."""
        rng, life = self._rng, self._rng.choice([10, 60, 600, 600])
        while trio.current_time() < calm:
            with trio.move_on_at(min(calm, trio.current_time() + rng.uniform(0, life))):
                async with open_tasks() as tasks:
                    tasks.start_soon(self._lose_link)
                    await self.run()
            await trio.sleep(rng.choice([0, 0, 1.5 * LEASE]))
        self.failure_odds = 0
        if self.login == "bot-0" or rng.chance(0.6):
            await self.run()

    async def _lose_link(self):
        while True:
            self.failure_odds = self._rng.choice([0, 0.1, 1])
            await trio.sleep(self._rng.uniform(0, 2 * LEASE))

    async def take_turn(self, record):
        self.sessions.add(record.worktree)
        end = trio.current_time() + self._rng.choice([1, 1, 20, 1.5 * LEASE])
        await trio.sleep_until(self.turn_ends.setdefault((record.worktree, record.turn.id), end))


class _NoCredentials:
    async def read(self, profile):
        return ()


class _ModelTurns:
    def __init__(self, context, store, lease, grant):
        self._context, self._store, self._lease = context, store, lease

    async def advance_turn(self):
        record, branch = self._store.record, f"refs/heads/{self._store.record.branch}"
        await self._context.forge.take_turn(record)
        tip = await self._context.remote.tip(branch)
        await self._lease.push_with(RefUpdate(record.turn.id, branch, tip))
        answer = "" if record.turn.quiet else f"Done: {record.turn.subject or record.title}\n"
        await self._store.write(steps.concluded(self._store.record, answer))

    async def adopt_outside_turn(self):
        return False


async def _stop_work(context, record):
    await trio.lowlevel.checkpoint()
    context.forge.sessions.discard(record.worktree)


async def _no_proxy(started, serve, grant):
    started(grant)
    await trio.sleep_forever()


class Team:
    FORGE, MACHINE, AGREEMENT_ODDS = ModelForge, Machine, 0.85

    def __init__(self, rng, tasks):
        self.forge, self.complaints = self.FORGE(tasks, self._judge_write), []
        self.clocks_agree = rng.chance(self.AGREEMENT_ODDS)
        skew = _SMALL_SKEW if self.clocks_agree else 2 * LEASE
        self.machines = [
            self.MACHINE(self.forge, rng, f"bot-{number}", rng.uniform(-skew, skew))
            for number in range(rng.few(2, 5))
        ]

    @property
    def holder(self):
        login = self.forge.lease.get("runner", "").partition("/")[0]
        return next((each for each in self.machines if each.login == login), None)

    @property
    def answered(self):
        bodies = (each.body for each in self.forge.comments if each.body.startswith("Done: "))
        return {body.split()[1] for body in bodies}

    @property
    def at_work(self):
        return [each for each in self.machines if each.is_up for _ in each.sessions]

    def _judge_write(self, sender, refs):
        """Whatever the clocks say, only the holder pushes. The rest needs them to agree."""
        holder, lease, now = self.holder, self.forge.lease, trio.current_time()
        if holder in (sender, None):
            return
        if refs.keys() - {CLAIM}:
            self.complaints.append("a runner pushed without the lease")
        elif not self.clocks_agree:
            return
        elif not refs:
            self.complaints.append("a runner commented without the lease")
        elif NEW_YEAR + now < lease["renewedAt"] + LEASE - _SMALL_SKEW:
            self.complaints.append("a lease was taken before it had expired")
        elif holder.is_up and now - holder.troubled_at > LEASE:
            self.complaints.append("a healthy runner lost its lease")

    async def expect(self, condition, complaint):
        deadline = trio.current_time() + _PATIENCE
        while not (self.complaints or condition()) and trio.current_time() < deadline:  # noqa: ASYNC110
            await trio.sleep(_POLL)
        assert not self.complaints, self.complaints[0]
        assert condition(), complaint


async def _run(rng):
    async with open_tasks() as tasks:
        team, asked = Team(rng, tasks), {"Fix"}
        forge, calm = team.forge, rng.few(2, 8) * LEASE * rng.uniform(0.2, 1.5)
        for machine in team.machines:
            tasks.start_soon(machine.suffer, calm)
        for _ in range(rng.few(0, 8)):
            await trio.sleep(rng.uniform(1, LEASE))
            asked.add(request := rng.name("request-"))
            forge.add_comment("ann", f"@craze {request}")
        await trio.sleep_until(calm)
        if rng.chance(0.8):
            await team.expect(lambda: team.answered == asked, "a request got no answer")
            await team.expect(lambda: team.at_work in ([], [team.holder]), "two agents work on")
        forge.issue, last = replace(forge.issue, state="closed"), forge.lease.get("claim")
        await trio.sleep(2 * LEASE)
        await team.expect(lambda: not team.at_work, "an agent works on a closed issue")
        if last and last == forge.lease["claim"] and team.holder.is_up:
            await team.expect(lambda: forge.lease.get("ended"), "the lease never ended")
    posts = Counter(filter(None, (marker_of(each.body) for each in forge.comments)))
    assert not team.clocks_agree or max(posts.values(), default=0) <= 1, f"posted twice: {posts}"
    return forge.lease.get("takeovers", 0)


def run_runners(name, seed, run, turns, *more_stand_ins):
    rng = SeededRandom(seed)
    stand_ins = [
        (time, "time", lambda: NEW_YEAR + trio.current_time() + _skew.get()),
        (poller, "random", rng),
        (assignment, "TurnDriver", turns),
        (assignment, "stop_work", _stop_work),
        (assignment, "run_proxy", _no_proxy),
        *more_stand_ins,
    ]
    with simulation(name, seed), empty_home(), ExitStack() as patches:
        for stand_in in stand_ins:
            patches.enter_context(patch.object(*stand_in))
        return run_seeded(seed, run, rng)


def simulate_runners(seed):
    """Return how many times the assignment was taken over."""
    return run_runners("runners", seed, _run, _ModelTurns)

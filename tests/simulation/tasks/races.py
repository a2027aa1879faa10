"""A real race between modelled entrants, which ask, meet usage limits, pass and fail at random.

The hub, the hosts and git are models, in which every call takes a random time.
"""

from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from types import SimpleNamespace
from unittest.mock import patch

import trio

from actors import Latest
from craze.client.follow.context import Deadline, FollowContext
from craze.client.follow.results import PendingAsk, Receipt, Result
from craze.errors import Failure
from craze.tasks import race
from protocol.control.launch import LaunchSpec
from protocol.control.results import Check, CheckReport
from protocol.control.session_info import Hold
from tests.simulation.harness import empty_home, simulation
from tests.simulation.seeded_random import SeededRandom
from tests.support.scheduling import run_seeded

_STAND_INS = [
    "submit_task",
    "follow_submitted",
    "read_result",
    "saved_hold",
    "worktree_of",
    "open_own_work",
]


@dataclass
class _Entrant:
    name: str
    asks_at: float
    answered_at: float
    ends_at: float
    passes: bool
    rounds: int
    lines: int
    weakens_check: bool
    target: str = "main"

    @property
    def has_ended(self):
        return trio.current_time() >= self.ends_at

    @property
    def is_beyond_doubt(self):
        return self.passes and self.lines > 0 and not self.weakens_check

    def result(self):
        names = {"session": self.name, "short": self.name, "provider": "", "model": ""}
        running = Result(**names, status="running", turn="turn-1", attach="")
        if self.has_ended:
            scripts = ("check.sh",) if self.weakens_check else ()
            check = CheckReport("true", self.passes, self.rounds, changed_scripts=scripts)
            status = "completed" if self.passes else "failed"
            return replace(running, status=status, check=check, stop_reason="end_turn")
        if self.asks_at <= trio.current_time() < self.answered_at:
            ask = PendingAsk("perm-1", "permission", "rm", "")
            return replace(running, status="needs_input", ask=ask)
        return running


class _World:
    def __init__(self, rng):
        self._rng, self.entrants = rng, {}

    async def _pause(self):
        await trio.sleep(self._rng.choice([0, 0, 0.5, 1]))

    async def submit_task(self, context, machine, call):
        rng, name = self._rng, self._rng.name("s")
        await self._pause()
        if rng.chance(0.1):
            raise Failure("no host")
        asks_at = trio.current_time() + rng.randrange(3)
        answered_at = asks_at + rng.choice([0, 0, 1, 3])
        outcome = rng.chance(0.7), rng.randint(1, 2), rng.choice([0, 5, 9]), rng.chance(0.2)
        ends_at = answered_at + rng.randrange(3)
        self.entrants[name] = _Entrant(name, asks_at, answered_at, ends_at, *outcome)
        await self._pause()
        return Receipt(
            status="started", session=name, short=name, provider="", handle="", attach=""
        )

    async def follow_submitted(self, context, receipt):
        entrant = self.entrants[receipt.session]
        await trio.sleep_until(entrant.asks_at)
        if not entrant.result().ask:
            await trio.sleep_until(entrant.ends_at)
        return await self.read_result(context, receipt.session, 0)

    async def read_result(self, context, session_id, number):
        result = self.entrants[session_id].result()
        await self._pause()
        return result

    def saved_hold(self, session_id):
        return Hold("limited", "no more") if self._rng.chance(0.2) else None

    def worktree_of(self, session_id):
        return self.entrants.get(session_id)

    @asynccontextmanager
    async def open_own_work(self, entrant):
        lines = entrant.lines if entrant.has_ended else 0

        async def size():
            await self._pause()
            return SimpleNamespace(files=min(lines, 1), added=lines, removed=0)

        async def changes():
            return ()

        yield SimpleNamespace(comparison=SimpleNamespace(size=size, changes=changes))


class _Race(race.Race):
    async def _starting_point(self):
        return "commit", "main"


async def _run(rng, world):
    plan = race.RacePlan(
        directory="/",
        specs=(LaunchSpec(provider="claude"),) * rng.few(2, 5),
        prompt="go",
        check=Check("true", 2),
        first=rng.chance(0.5),
        is_watched=rng.chance(0.7),
    )
    running = _Race(plan, FollowContext(None, Deadline(Latest(0))), lambda _: None)
    with trio.move_on_after(100) as night:
        winner = await running.run()
    assert not night.cancelled_caught, "the race never ended"
    standings = {each.session: each.verdict for each in running.standings.value if each.session}
    _check(plan, standings, winner and world.entrants[winner.session], world.entrants)
    return winner is not None


def _check(plan, standings, winner, entrants):
    assert standings.keys() == entrants.keys(), "the race lost an entrant"
    assert not winner or (winner.passes and winner.has_ended), "the winner has not passed"
    is_early = plan.first and winner and winner.is_beyond_doubt
    for name, verdict in standings.items():
        entrant = entrants[name]
        if verdict == "running" or (verdict == "needs_input" and plan.is_watched):
            assert is_early, f"the race did not wait for {name}"
        elif verdict != "needs_input":
            assert verdict == ("passed" if entrant.passes else "failed"), f"{name} is misjudged"
        if verdict == "passed" and entrant.is_beyond_doubt:
            assert winner.is_beyond_doubt, f"a doubtful pass beat {name}"
            assert (winner.rounds, winner.lines) <= (entrant.rounds, entrant.lines), (
                f"a worse pass beat {name}"
            )


def simulate_race(seed):
    """Return whether any entrant won."""
    world = _World(rng := SeededRandom(seed))
    stand_ins = {name: getattr(world, name) for name in _STAND_INS}
    with simulation("races", seed), empty_home(), patch.multiple(race, **stand_ins):
        return run_seeded(seed, _run, rng, world)

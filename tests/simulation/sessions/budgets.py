"""A family and a stranger that spend under one limit, on the real ledger of `family_hosts.py`.

Everything happens on whole seconds. Each second of an agent's work costs a dollar and a token, so
the run knows what was used without the ledger. Only the last second of a host that goes is unsure.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import trio

from actors import open_tasks
from craze.store.usage_ledger import day_of, spending_by, use_of
from protocol.control import commands
from protocol.control.asks import Answer
from protocol.control.events import MetaEvent
from protocol.control.launch import LaunchSpec, UsageBudget
from protocol.control.settings import PICO_PER_USD as USD
from protocol.control.settings import Delta, Spend, Usage
from protocol.errors import ExpectedError
from tests.simulation.sessions.family_hosts import HostProcess, Machine, simulate_hosts
from tests.support.scripted_agent import ScriptedAgent

_POLL_SECONDS = 3
"""A session in a turn learns this late, at worst, of what the others have used."""


class _Second(NamedTuple):
    host: HostProcess
    end: float


def _spend(seconds):
    return Spend(output=seconds, cost_pico_usd=seconds * USD)


class _Agent(ScriptedAgent):
    async def run(self, report):
        self._machine = machine = self.script.machine
        # Some agents' totals go on from those of their earlier runs.
        earlier = sum(each.host.id == self.script.id for each in machine.worked)
        self._total = machine.rng.choice([0, earlier])
        async with open_tasks() as self._tasks:
            await super().run(report)

    async def prompt(self, prompt):
        is_new = prompt.text.startswith("task-")
        self._machine.require_room(self.script, 0 if is_new else _POLL_SECONDS, "got a prompt")
        self._machine.met.add("prompted" if is_new else "went on")
        self._is_cancelled = False
        self._tasks.start_soon(self._turn)

    async def cancel(self):
        self._is_cancelled = True

    async def _turn(self):
        machine = self._machine
        for second in range(1, machine.rng.choice([1, 1, 2, 3, 8]) + 1):
            machine.require_room(self.script, _POLL_SECONDS + 1, "worked on")
            machine.worked.append(_Second(self.script, trio.current_time() + 1))
            await trio.sleep(1)
            self._total += 1
            await self.report(
                MetaEvent(Delta(usage=Usage(0, 0, *map(_spend, (second, self._total)))))
            )
            if self._is_cancelled:
                return await self.end("cancelled")
        return await self.end()


class _Spenders(Machine):
    agent_type = _Agent

    def __init__(self, rng, folder):
        super().__init__(rng, folder)
        self.worked, self.given, self.raised = [], rng.randint(1, 5), {}
        root = self.new_session()
        for _ in range(rng.few(1, 3)):
            self.new_session(rng.choice([*self.parents]))
        self.owner = rng.choice([root, root, rng.choice([*self.parents]), "", ""])
        """The session that has the budget, or nobody for the daily cap."""
        self.measure = rng.choice(["cost", "tokens", "time"] if self.owner else ["cost", "tokens"])
        if rng.chance(0.5):
            self.new_session()
        if not self.owner:
            self.configure(f"max_daily_{self.measure} = {self.given}")
            self.began_at = self.midnight - rng.randint(2, 10)

    def _period(self, at):
        return "" if self.owner else day_of(self.began_at + at)

    def _is_covered(self, session_id):
        return not self.owner or self.owner in self.lineage(session_id)

    def _used(self, at, before=math.inf):
        """The least and the most that the limit can have counted, in the period of `at`."""
        most = [
            each
            for each in self.worked
            if self._is_covered(each.host.id) and self._period(each.end) == self._period(at)
        ]
        least = [each for each in most if each.end < min(before, each.host.left_at)]
        if self.measure == "time":
            return len({each.end for each in least}), len({each.end for each in most})
        return len(least), len(most)

    def require_room(self, host, lag, what):
        now = trio.current_time()
        if self._is_covered(host.id) and not host.stop.made:
            limit = self.raised.get(self._period(now), self.given)
            self.require(self._used(now, now - lag)[0] < limit, f"an agent {what} past the limit")

    async def be_used(self):
        for session_id, parent in self.parents.items():
            await self.serve(session_id, self._spec(session_id, parent))
        async with trio.open_nursery() as people:
            for session_id in self.parents:
                people.start_soon(self._use, session_id)
        await trio.sleep(10)

    def _spec(self, session_id, parent):
        budget = {
            "cost": UsageBudget(cost_pico_usd=self.given * USD),
            "tokens": UsageBudget(tokens=self.given),
            "time": UsageBudget(seconds=self.given),
        }[self.measure]
        is_owner = session_id == self.owner
        return LaunchSpec(provider="claude", parent=parent, budget=budget if is_owner else None)

    async def _use(self, session_id):
        rng = self.rng
        await self.prompt(session_id)
        for _ in range(rng.few(2, 12)):
            await trio.sleep_until(math.floor(trio.current_time()) + rng.choice([1, 1, 2, 5]))
            await self.steps(20)
            if rng.chance(0.2) or not self.host_of(session_id):
                await self.disturb(session_id)
                continue
            with suppress(ExpectedError):
                async with self.connect(session_id) as session:
                    if ask := session.row.head_ask:
                        await self._answer(session_id, session, ask)
                    elif session.row.activity != "working":
                        await self.prompt(session_id)

    async def _answer(self, session_id, session, ask):
        now = trio.current_time()
        self.require(self._is_covered(session_id), "a session was held by another's budget")
        used = max(self._used(at)[1] for at in (now, now - _POLL_SECONDS))
        self.require(used >= self.given, "a session was held, though there was room")
        limit = max(used, self.raised.get(self._period(now), self.given)) + self.rng.randint(1, 4)
        text = f"{limit}s" if self.measure == "time" else str(limit)
        answer = commands.AnswerAsk(ask.id, Answer(texts={"budget": text}))
        if parent := self.parents[session_id]:
            is_taken = await self.call(session_id, answer, parent)
            self.require(not is_taken, "a session raised a budget")
        self.raised[self._period(now)] = max(limit, self.raised.get(self._period(now), 0))
        await session.call(answer)

    async def run(self):
        await super().run()
        days = spending_by("day", "")
        for day in sorted({*days, *(day_of(self.began_at + each.end) for each in self.worked)}):
            most = [each for each in self.worked if day_of(self.began_at + each.end) == day]
            least = [each for each in most if each.end < each.host.left_at]
            self._require_counted(days.get(day, Spend()).cost_pico_usd / USD, len(least), len(most))
        self.met |= {"midnight"} if len(days) > 1 else set()
        if self.owner:
            (used,) = (e.used for e in use_of(self.owner).budget if e.measure == self.measure)
            self._require_counted(used / USD if self.measure == "cost" else used, *self._used(0))

    def _require_counted(self, counted, least, most):
        self.require(counted >= least, f"the ledger missed some: {counted} of {least}")
        self.require(counted <= most, f"the ledger counted some twice: {counted} of {most}")


def simulate_budgets(seed):
    return simulate_hosts("budgets", seed, _Spenders)

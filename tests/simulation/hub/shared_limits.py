"""Several sessions of one provider at its usage limit, with or without a fallback.

The hosts of limited sessions are killed, and the hub loads them again. See `computer.py` for what
is a model.
"""

from itertools import pairwise

import trio

from craze.agents.interface import TurnEnded, UsageLimit
from craze.client.hub import create_session
from craze.client.hub_finder import local_hub_dialer
from craze.store.deferred import DeferredStore, limit_id
from craze.store.turn_results import ResultStore
from protocol.control.events import Err
from protocol.control.hub import Create
from tests.simulation.hub.computer import Computer

_RESET_SECONDS = 14
_NEWS_SECONDS = 1.5
"""How long a refusal may take to reach the other sessions."""
_LEAST_GAP_SECONDS = 3


class _Limit(Computer):
    def __init__(self, kernel, home):
        super().__init__(kernel, home)
        self.fallback = self.rng.choice(["none", "none", "works", "cannot start", "is limited"])
        self.config = "" if self.fallback == "none" else 'agents.one.fallback = ["two"]\n'
        reset = self.now() + _RESET_SECONDS
        self.resets = {"one": reset, "two": reset if self.fallback == "is limited" else 0}
        self.tasks, self.refused_at = [], {}

    async def start_agent(self, agent):
        if agent.launch.spec.provider == "two" and self.fallback == "cannot start":
            agent.script.start_error = "not installed"
        await super().start_agent(agent)

    async def take_turn(self, agent, prompt):
        is_known = prompt.at > self.refused_at.get(prompt.provider, prompt.at) + _NEWS_SECONDS
        is_limited = prompt.at < (reset := self.resets[prompt.provider])
        self.require(not (is_known and is_limited), "a session tried a limit that was known")
        await self.pause()
        if is_limited:
            self.refused_at.setdefault(prompt.provider, self.now())
            await agent.report(TurnEnded(error=Err("no more"), limit=UsageLimit(reset)))
        else:
            told = prompt.text + (agent.launch.handover.summary if agent.launch.handover else "")
            self.require("task-" in told, "the agent was not told its task")
            await self.answer(agent, prompt)

    def on_spawn(self, process):
        self.met |= {"loaded by the hub"} if process.request and process.request.load else set()

    async def _submit(self):
        await trio.sleep(self.rng.choice([0, 0, 2]))
        call = Create(cwd=self.workspace, prompt=self.rng.name("task-"))
        self.tasks.append((await create_session(local_hub_dialer(), call)).session.session_id)

    def _is_completed(self, session_id):
        last = ResultStore(session_id).state().last
        return last and last.status == "completed"

    async def use(self):
        async with trio.open_nursery() as terminals:
            for _ in range(self.rng.randint(2, 3)):
                terminals.start_soon(self.command, self._submit)
        if self.fallback != "works":
            await self._kill_limited_hosts()
        await self.until(lambda: all(map(self._is_completed, self.tasks)), "a task was lost")
        answered = [each for each in self.heard if each.is_answered]
        assert sorted(each.session_id for each in answered) == sorted(self.tasks), "done twice"
        self.met |= {f"done by {each.provider}" for each in answered}
        if len({each.session_id for each in self.heard if not each.is_answered}) < len(self.tasks):
            self.met.add("spared a try")
        if self.fallback == "works":
            assert {each.provider for each in answered} == {"two"}, "it was not handed over"
            return
        for provider in ("one", "two"):
            wakes = [each.at for each in answered if each.provider == provider]
            gaps = [later - earlier for earlier, later in pairwise(wakes)]
            assert all(gap > _LEAST_GAP_SECONDS for gap in gaps), f"they woke at once: {gaps}"

    async def _kill_limited_hosts(self):
        await trio.sleep(self.rng.uniform(3, 5))  # By then, none is trying a fallback.
        records = [*map(limit_id, self.tasks)]
        await self.until(
            lambda: all(map(DeferredStore().find, records)), "a session is not limited"
        )
        for process in self.kernel.running("host"):
            if self.rng.chance(0.3) and self.now() < self.resets["one"]:
                process.kill()


def simulate_shared_limit(seed):
    return _Limit.simulate("shared_limits", seed)

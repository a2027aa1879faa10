"""`craze import` of one conversation from several terminals, which are killed or interrupted.

See `computer.py` for what is a model. So is the agent's list of its conversations.
"""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import trio

from craze.agents.providers import find_provider
from craze.client import importing
from craze.errors import Failure
from craze.store.config import load_config
from craze.store.earlier_runs import has_conversation, session_runs
from craze.store.index import read_index
from protocol.acp.sessions import ListedSession
from tests.simulation.hub.computer import Computer

_CONVERSATION = "begun-elsewhere"


class _Terminals(Computer):
    def __init__(self, kernel, home):
        super().__init__(kernel, home)
        self.answers, self.is_calm = [], False

    def stand_ins(self):
        return [*super().stand_ins(), (importing, "open_sessionless", self._open_lister)]

    @asynccontextmanager
    async def _open_lister(self, provider, directory):
        async def conversations(_):
            await self.pause()
            return [ListedSession(_CONVERSATION, self.workspace)]

        greeting = SimpleNamespace(agent_capabilities=SimpleNamespace(load_session=True))
        yield SimpleNamespace(greeting=greeting, offers=bool, conversations=conversations)

    async def start_agent(self, agent):
        if not self.is_calm and self.rng.chance(0.1):
            self.met.add("the agent fails")
            agent.script.start_error = "no such conversation"
        await super().start_agent(agent)

    def on_spawn(self, process):
        if not self.is_calm and self.rng.chance(0.1):
            self.met.add("a host dies")
            self.kernel.soon(process.kill, 300)

    async def _import(self):
        await self.pause()
        config = load_config()
        finder = importing.ConversationFinder(config, find_provider("one", config), print)
        with trio.CancelScope() as ctrl_c:
            if not self.is_calm and self.rng.chance(0.3):
                self.kernel.soon(ctrl_c.cancel, 300)
            try:
                found = await finder.find(_CONVERSATION, self.workspace)
                row, is_new = await importing.import_conversation(found)
            except Failure as failure:
                harms = self.met & {"the agent fails", "a host dies"}
                self.require(harms and not self.is_calm, f"an import failed: {failure}")
                return
            self.answers.append((row.id, is_new))
            runs = session_runs(row.cwd, row.id)
            self.require(any(map(has_conversation, runs)), "it is here without its transcript")
            self.require(row.title == "earlier", "it is here without its title")
        self.met |= {"Ctrl-C"} if ctrl_c.cancelled_caught else set()

    async def _be_a_terminal(self):
        if (await self.command(self._import, kill_odds=0.4)).was_killed:
            self.met.add("kill -9")

    async def use(self):
        async with trio.open_nursery() as terminals:
            for _ in range(self.rng.randint(2, 3)):
                terminals.start_soon(self._be_a_terminal)
        self.is_calm = True
        self.kernel.calm_down()
        await self.command(self._import)
        saved = [row.id for row in read_index()]
        assert len(saved) == 1, f"there are {len(saved)} sessions"
        assert {each for each, _ in self.answers} == {*saved}, "an import named a lost session"
        assert sum(is_new for _, is_new in self.answers) <= 1, "it was new twice"
        await self.until(lambda: not self.kernel.running(), "a host is left")


def simulate_imports(seed):
    return _Terminals.simulate("imports", seed)

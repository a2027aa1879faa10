"""All of craze on the model kernel: real hosts, hubs and clients, which spawn and find each other.

The registry, the claims, the index, the journals and the results are the real files. Only the
agents and the login shell are models.
"""

import os
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from unittest.mock import patch

import trio

from actors import Reply, move_on_when, open_tasks
from craze.client import hub_finder, spawn
from craze.client.detached_process import DetachedProcess
from craze.errors import Failure
from craze.host import launch as host_launch
from craze.host import session_setup
from craze.hub import hosts
from craze.hub import launch as hub_launch
from craze.hub.endpoint import HubRunning
from craze.session.config import SessionConfig
from protocol.codec import decode, encode
from protocol.control.events import TextEvent
from protocol.control.spawn import Holder, HostRequest, ReadyLine
from tests.simulation.harness import empty_home, simulation
from tests.simulation.hub.kernel import current_process, open_kernel
from tests.simulation.seeded_random import SeededRandom
from tests.support.scheduling import run_seeded
from tests.support.scripted_agent import Script, ScriptedAgent

IDLE_SECONDS = 2
_CONFIG = f"""
provider = "one"
host_idle_exit = "{IDLE_SECONDS}s"
host_idle_exit_unattended = "{IDLE_SECONDS}s"
notifications.enabled = false
agents.one.command = "/bin/sh"
agents.two.command = "/bin/sh"
"""
_LONGEST_RUN_SECONDS = 400


@dataclass
class HeardPrompt:
    """A prompt that reached an agent."""

    session_id: str
    provider: str
    text: str
    at: float
    is_answered: bool = False


class _Agent(ScriptedAgent):
    def __init__(self, computer, provider, launch):
        super().__init__(Script(session_id=launch.resume or computer.rng.name("chat-")), launch)
        self._computer, self._provider = computer, provider

    async def run(self, report):
        await self._computer.start_agent(self)
        async with open_tasks() as self._tasks:
            await super().run(report)

    async def prompt(self, prompt):
        computer, session_id = self._computer, self.launch.craze_session_id
        computer.heard.append(HeardPrompt(session_id, self._provider, prompt.text, computer.now()))
        self.in_turn = True
        self._tasks.start_soon(computer.take_turn, self, computer.heard[-1])


class _Spawned(DetachedProcess):
    def __init__(self, process, line):
        super().__init__(process.pid, None)
        self._process, self._line = process, line

    async def first_line(self):
        async with move_on_when(self._process.ended.wait):
            await self._line.wait()
        return encode(await self._line.wait()) if self._line.answered else b""


class Computer:
    """A simulation subclasses this. `use` is what its people do, and what must then hold."""

    config = ""

    def __init__(self, kernel, home):
        self.kernel, self.rng, self.now, self.home = kernel, kernel.rng, kernel.now, home
        self.heard, self.agents, self.complaints, self.met = [], [], [], set()
        self.workspace = str(home / "work")

    def require(self, condition, complaint):
        """An actor would take an error here for its own crash, so it is only noted."""
        self.complaints += [] if condition else [complaint]

    async def start_agent(self, agent):
        self.agents.append((host := current_process(), agent))
        host.session_id = agent.launch.craze_session_id
        twins = [each for each in self.hosts_of(host.session_id) if each is not host]
        self.require(not twins, "two hosts run one session")
        await self.pause()

    async def take_turn(self, agent, prompt):
        await self.pause()
        await self.answer(agent, prompt)

    async def answer(self, agent, prompt):
        await agent.report(TextEvent(f"answer {self.heard.index(prompt)}"))
        prompt.is_answered = True
        await agent.end()

    def on_spawn(self, process):
        """A host or a hub is about to start."""

    def hosts_of(self, session_id):
        """Those whose agent runs."""
        alive = (host for host, agent in self.agents if agent.alive and host.is_running)
        return [host for host in alive if host.session_id == session_id]

    async def pause(self):
        await trio.sleep(self.rng.choice([0, 0, 0.01, 0.1, 0.5]))

    async def until(self, condition, complaint, seconds=100):
        with trio.move_on_after(seconds):
            while not condition():  # noqa: ASYNC110
                await trio.sleep(0.2)
            return
        raise AssertionError(complaint)

    async def command(self, main, *arguments, kill_odds=0):
        """Run a client to its end, as a process of its own."""
        process = self.kernel.start("client", main, *arguments)
        if self.rng.chance(kill_odds):
            self.kernel.soon(process.kill)
        await process.ended.wait()
        return process

    def _spawn(self, arguments, *, env, **_):
        async def run():
            await self.pause()
            with suppress(Failure):  # It has been announced.
                await (self._be_hub(line) if name == "hub" else serve_host())

        async def serve_host():
            await host_launch.serve(process.request, line.send)

        name, line = "hub" if arguments == ["hub"] else "host", Reply()
        process = self.kernel.start(name, run)
        process.env = env
        process.request = decode(HostRequest, arguments[-1].encode()) if name == "host" else None
        self.on_spawn(process)
        return _Spawned(process, line)

    async def _be_hub(self, line):
        try:
            await hub_launch.serve(lambda: line.send(ReadyLine(ok=True)))
        except HubRunning:
            line.send(ReadyLine(ok=False, held=Holder("", "", 0)))

    async def _login_environment(self, env):
        await self.pause()
        return {**env, "KEY": "of the login shell"}

    def _agent_maker(self, provider, config):
        return lambda launch: _Agent(self, provider.id, launch)

    def stand_ins(self):
        return [
            (spawn, "spawn_detached", self._spawn),
            (hub_finder, "spawn_detached", self._spawn),
            (session_setup, "agent_maker", self._agent_maker),
            (session_setup, "SessionConfig", partial(SessionConfig, clock=self.now)),
            (hosts, "login_environment", self._login_environment),
        ]

    @classmethod
    def simulate(cls, name, seed):
        """Return the names of the rare things that happened."""
        with simulation(name, seed), empty_home() as home:
            (home / "work").mkdir()
            own = {"HOME": str(home), "CRAZE_HOME": str(home), "CRAZE_RUNTIME_DIR": f"{home}/run"}
            own |= {"CRAZE_HUB_IDLE": f"{IDLE_SECONDS}s", "PATH": "", "KEY": "key-of-a-terminal"}
            with patch.dict(os.environ, own, clear=True):
                return run_seeded(seed, cls._run, SeededRandom(seed), home)

    @classmethod
    async def _run(cls, rng, home):
        with ExitStack() as patches:
            async with open_kernel(rng) as kernel:
                computer = cls(kernel, home)
                (home / "config.toml").write_text(_CONFIG + computer.config)
                for stand_in in computer.stand_ins():
                    patches.enter_context(patch.object(*stand_in))
                try:
                    with trio.move_on_after(_LONGEST_RUN_SECONDS) as timer:
                        await computer.use()
                finally:
                    assert not computer.complaints, computer.complaints[0]
                assert not timer.cancelled_caught, "the run is stuck"
                return {*computer.met}

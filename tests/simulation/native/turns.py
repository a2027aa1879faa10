"""A native agent whose user answers cards, cancels, changes permissions, and kills its host.

The agent, its transcript, its tools and the MCP and HTTP libraries are real. The model API, the
user and the session are models, as is all that a tool reaches but the workspace's files. A kill
puts the transcript back as it was at that instant, so that no clean-up counts.
"""

import re
from contextlib import ExitStack
from unittest.mock import patch

import anyio._backends._trio  # noqa: F401 - a later import would keep the harness's `run_sync`
import trio
import trio.testing

from actors import open_tasks
from craze.agents.interface import AgentLaunch, AgentPrompt, AgentReady, AskOpened, TurnEnded
from craze.agents.native.agent import NativeAgent
from craze.agents.native.mcp import transports
from craze.agents.native.tools import webfetch
from craze.agents.native.tools.disk import Disk
from craze.agents.native.work import shell_command
from craze.store.config import Config
from craze.store.config_tables import McpCommand, McpUrl
from protocol.control.asks import Answer
from protocol.control.events import ToolEvent
from protocol.control.launch import LaunchSpec
from tests.agents.native.scripted import MODELS, PROVIDERS
from tests.simulation.harness import empty_home, simulation
from tests.simulation.native.model_api import Ledger, ModelApi
from tests.simulation.native.tool_targets import MCP_HOST, PAGE_BYTES, Outside
from tests.simulation.seeded_random import SeededRandom
from tests.simulation.tcp import modelled_network
from tests.support.scheduling import run_seeded

PERMISSIONS = ["prompt"] * 4 + ["standard"] * 2 + ["bypass", "read-only"]
SERVERS = [{}, {}, {"it": McpCommand(command="server")}, {"it": McpUrl(url=f"http://{MCP_HOST}/")}]
_CANCEL_SECONDS = 10
_TURN_SECONDS = 100_000


class User:
    def __init__(self, rng, home):
        self._rng, self._home, self._config = rng, home, Config(mcp=rng.choice(SERVERS))
        self.ledger = Ledger(rng.choice(PERMISSIONS))
        self._model, self._session_id = ModelApi(rng, self.ledger), ""

    async def run(self):
        async with open_tasks() as tasks:
            outside = Outside(self._rng, self.ledger, tasks)
            with self._standing_in(outside):
                for hosts_left in reversed(range(self._rng.choice([1, 2, 2, 3]))):
                    await self._use_a_host(is_last=not hosts_left)
                    assert not self.ledger.faults, self.ledger.faults[0]
                    assert not outside.processes, "a process outlived the agent"
                    assert all(end.is_closed for end in outside.streams), "a stream was left open"

    def _standing_in(self, outside):
        def store(disk, path, content, real=Disk.store, **how):
            real(disk, path, content, **how)
            self.ledger.ran(call := self.ledger.calls[content.decode()])
            call.answer = f"Wrote {path}."

        stack = ExitStack()
        stack.enter_context(modelled_network(outside.look_up, outside.dial))
        for owner, name, model in (
            (shell_command, "open_group", outside.open_group),
            (transports, "open_group", outside.open_group),
            (transports, "system_certificates", lambda: False),  # Nothing here speaks TLS.
            (webfetch, "PAGE_BYTES", PAGE_BYTES),
            (Disk, "store", store),
        ):
            stack.enter_context(patch.object(owner, name, model))
        return stack

    async def _use_a_host(self, is_last):
        rng, ledger, workspace = self._rng, self.ledger, self._home / "work"
        launch = AgentLaunch(
            spec=self._spec(),
            workspace=workspace,
            craze_session_id="it",
            resume=self._session_id,
            interactive=False,
        )
        self._agent = NativeAgent(launch, self._config, lambda _: self._model.stream)
        self._ready, ledger.is_killed = trio.Event(), False
        ledger.always.clear()
        async with open_tasks() as self._tasks:
            self._tasks.start_soon(self._agent.run, self._on_reports)
            await self._ready.wait()
            for _ in range(rng.few(1, 8)):
                await self._take_turn()
            self._model.is_calm = is_last
            if is_last:  # Its request shows all that the agent remembers.
                await self._take_turn()
                return
            await self._prompt()
            await self._while_it_works()
            self._cut()
            if rng.chance(0.7):
                ledger.is_killed = True
                on_disk = {path: path.read_bytes() for path in self._transcripts()}
                for call in ledger.step.calls if ledger.step else ():
                    call.words = call.result and call.words
        for path in self._transcripts() if ledger.is_killed else ():
            path.write_bytes(on_disk.get(path, b"") + rng.choice([b"", b'{"type":"mess']))

    def _transcripts(self):
        return list(self._home.glob("native/sessions/*/*.jsonl"))

    def _spec(self):
        return LaunchSpec(provider="native").with_permissions(self.ledger.permissions)

    async def _prompt(self):
        self._ended, self.ledger.is_cut, self.ledger.step = trio.Event(), False, None
        self.ledger.prompt = self._rng.name("prompt")
        await self._agent.prompt(AgentPrompt(self.ledger.prompt))

    async def _while_it_works(self):
        for _ in range(self._rng.randrange(8)):
            await self._rng.pause()

    async def _take_turn(self):
        rng, seconds = self._rng, _TURN_SECONDS
        await self._prompt()
        if not self._model.is_calm and rng.chance(0.3):
            await self._while_it_works()
            await self._change_permissions(rng.choice(PERMISSIONS))
        if not self._model.is_calm and rng.chance(0.3):
            await self._while_it_works()
            self._cut()
            await self._agent.cancel()
            seconds = _CANCEL_SECONDS
        with trio.move_on_after(seconds):
            await self._ended.wait()
        assert self._ended.is_set(), "a turn did not end in time"

    def _cut(self):
        self.ledger.is_cut = True
        if self.ledger.step:
            self.ledger.step.was_cut = True

    async def _change_permissions(self, permissions):
        await trio.testing.wait_all_tasks_blocked()  # An answer is taken before the next command.
        if permissions != (ledger := self.ledger).permissions:
            ledger.permissions = permissions
            ledger.always.clear()
            if ledger.step:
                ledger.step.permissions.add(permissions)
                ledger.step.always_at_first.clear()
        await self._agent.apply_limits(self._spec())

    async def _on_reports(self, reports):
        await trio.lowlevel.checkpoint()
        for report in reports:
            match report:
                case AgentReady():
                    self._session_id = report.provider_session_id
                    self._ready.set()
                case ToolEvent(row) if row.status == "pending":
                    self._asking = self.ledger.calls[row.id]
                case AskOpened():
                    self._tasks.start_soon(self._answer, report, self._asking, self._ended)
                case TurnEnded():
                    self._ended.set()

    async def _answer(self, opened, call, turn_ended):
        rng, ledger, scope = self._rng, self.ledger, call.scope
        if call.tool == "webfetch":  # A redirect asks about another site.
            scope = re.search(r"//([^/]+)", opened.ask.command)[1]
        ledger.expect(scope not in call.step.always_at_first, "'always' was forgotten")
        await rng.pause()
        if ledger.is_cut or turn_ended.is_set():  # The session has withdrawn the card.
            return
        kind = rng.choice(["allow_once"] * 4 + ["allow_always"] * 3 + ["reject_once"] * 2 + [""])
        if kind == "reject_once" and rng.chance(0.7):
            call.words = rng.name("reason")
        elif ledger.permissions == "read-only":
            pass  # It was set while the card was open, and outranks any answer.
        elif kind == "allow_once":
            call.approved.add(scope)
        elif kind == "allow_always":
            call.step.always.add(scope)
            ledger.always.add(scope)
        option = opened.ask.option_of_kind(kind)
        opened.answer.send(option and Answer(option.option_id, reason=call.words or ""))


def simulate_native(seed):
    """Returns the calls that the model made."""
    with simulation("native", seed), empty_home() as home:
        (home / "work/sub").mkdir(parents=True)
        (home / "native").mkdir(0o700)
        (home / "native/providers.toml").touch(0o600)
        (home / "native/providers.toml").write_text(PROVIDERS)
        (home / "native/models.toml").write_text(MODELS)
        user = User(SeededRandom(seed), home)
        run_seeded(seed, user.run)
    return list(user.ledger.calls.values())

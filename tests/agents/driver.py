"""Runs a real `Agent` against a real process, standing where the session would."""

import json
import shutil
import sys
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import pytest
import trio

from actors import Latest, open_tasks
from craze.agents.factory import agent_maker
from craze.agents.interface import (
    AgentFailed,
    AgentLaunch,
    AgentPrompt,
    AgentReady,
    AskOpened,
    Diagnostic,
    TurnEnded,
)
from craze.agents.providers import find_provider
from craze.store.config import Config
from craze.store.config_tables import AgentConfig, SandboxConfig
from protocol.control.events import MetaEvent, NoticeEvent, TextEvent, ToolEvent
from protocol.control.launch import LaunchSpec
from tests.support.waiting import wait_until

TIMEOUT = 120
needs_sandbox = pytest.mark.skipif(
    not (shutil.which("bwrap") or sys.platform == "darwin"), reason="bubblewrap is not installed"
)


class Run:
    def __init__(self, agent, dump):
        self.agent, self._dump = agent, dump
        self.reports = []
        self.failure = None
        self._changes = Latest(0)
        self._turns = self._asks = 0

    async def live(self):
        try:
            await self.agent.run(self._on_reports)
        except AgentFailed as failure:
            self.failure = failure.err
            self._changes.publish(-1)

    async def _on_reports(self, batch):
        await trio.lowlevel.checkpoint()
        self.reports += batch
        self._changes.publish(len(self.reports))

    async def until(self, holds):
        with trio.fail_after(TIMEOUT):
            await self._changes.wait_for(lambda _: holds() or self.failure)
        assert holds(), self.failure
        return holds()

    async def failed(self):
        return await self.until(lambda: self.failure)

    async def turn(self, text="hi", images=()):
        await self.begin(text, images)
        return await self.ended()

    async def begin(self, text="hi", images=()):
        await self.agent.prompt(AgentPrompt(text, tuple(map(str, images))))

    async def ended(self):
        self._turns += 1
        return (await self.until(lambda: self.of(TurnEnded)[self._turns - 1 :]))[0]

    async def asked(self):
        self._asks += 1
        return (await self.until(lambda: self.of(AskOpened)[self._asks - 1 :]))[0]

    async def wait_for_text(self, text):
        await self.until(lambda: text in self.said)

    async def has_read(self, word, times=1):
        """Wait until the fake agent has read a method, or a member, of this name."""

        def enough():
            return self._dump.read_text().count(f'"{word}"') >= times

        await trio.to_thread.run_sync(wait_until, enough, f"the agent to read {word}")

    def of(self, kind):
        return [report for report in self.reports if isinstance(report, kind)]

    def section(self, name):
        """The latest value of a settings section."""
        values = [getattr(event.state, name) for event in self.of(MetaEvent)]
        return next((value for value in reversed(values) if value is not None), None)

    def reported(self, label):
        """The JSON that the fake agent said after `label: `."""
        return json.loads(self.said.rpartition(f"{label}: ")[2])

    def sent(self, method=None):
        """What the fake agent has read: all of it, or the params of one method."""
        lines = [json.loads(line) for line in self._dump.read_bytes().splitlines()]
        return [m["params"] for m in lines if m.get("method") == method] if method else lines

    @property
    def ready(self):
        return self.of(AgentReady)[-1]

    @property
    def said(self):
        return "".join(event.text for event in self.of(TextEvent) if not event.agent)

    @property
    def tools(self):
        """The last state of each of the main agent's calls."""
        return list({e.tool.id: e.tool for e in self.of(ToolEvent) if not e.agent}.values())

    @property
    def options(self):
        return {option.id: option.current for option in self.section("config").options}

    @property
    def notices(self):
        return [event.notice.text for event in self.of(NoticeEvent)]

    @property
    def diagnostics(self):
        return [note.kind for note in self.of(Diagnostic)]


@asynccontextmanager
async def launched(world, provider, *, env=None, config=None, resume="", replay=True, **spec):
    """`provider` is a row of the table. The block begins before the agent is ready."""
    dump = world.root / "calls.jsonl"
    dump.touch()
    env = world.environment({"CRAZE_FAKE_DUMP_CALLS": dump, **(env or {})})
    launch = AgentLaunch(
        spec=LaunchSpec(provider=provider.id, **spec),
        workspace=world.workspace,
        craze_session_id="craze-1",
        resume=resume,
        replay=replay,
    )
    # An agent that is confined must still find its script, and write what it has read.
    config = config or Config(
        agents={provider.id: AgentConfig(command=provider.programs, state=(str(dump),))},
        sandbox=SandboxConfig(read=(str(Path(__file__).parent),)),
    )
    run = Run(agent_maker(replace(provider, env=env), config)(launch), dump)
    async with open_tasks() as tasks:
        tasks.start_soon(run.live)
        yield run


@asynccontextmanager
async def started(world, provider, **options):
    async with launched(world, provider, **options) as run:
        await run.until(lambda: run.of(AgentReady))
        yield run


def fake(script):
    """The fake agent as cursor, or for a `grok-` script as grok."""
    row = find_provider("grok" if script.startswith("grok-") else "cursor", Config())
    return standing_in(row, "-P", "-m", "craze.fake_agent", "-script", script)


def standing_in(row, *python_arguments):
    arguments = tuple(map(str, python_arguments))
    return replace(row, programs=(sys.executable,), arguments=arguments, bypass_arguments=())

"""Plays the protocol's public scenarios against the real host, as their fake host was set up."""

from contextlib import asynccontextmanager
from dataclasses import replace

import trio
import trio.testing

from protocol.codec import from_json
from protocol.control.asks import Permission
from protocol.control.events import SubagentEvent, TextEvent, ThoughtEvent, ToolEvent
from protocol.control.queries import AsideAnswer, AsideUsage
from protocol.control.session_info import Capabilities, Catalogs
from protocol.control.settings import (
    AgentCommand,
    CommandsSection,
    ConfigOption,
    ConfigSection,
    Delta,
    Mode,
    Model,
    SelectValue,
)
from protocol.control.tools import Subagent, Tool
from tests.support.line_client import LineClient
from tests.support.scripted_agent import Script
from tests.support.scripted_host import INFO, NEW_YEAR, scripted_host
from tests.support.wire import differences

CATALOGS = Catalogs(
    (Model("grok", "Grok"), Model("fast", "Fast")),
    (
        Mode("agent", "Agent", "Full agent capabilities with tool access"),
        Mode("plan", "Plan", "Read-only mode for planning and designing before implementation"),
        Mode("ask", "Ask", "Q&A mode - no edits or command execution"),
    ),
)
_EFFORTS = tuple(SelectValue(level, level.title()) for level in ("low", "medium", "high"))
_SPEEDS = (SelectValue("false", "Off"), SelectValue("true", "Fast"))
INSTALL = Delta(
    mode="agent",
    model="grok",
    config=ConfigSection(
        (
            ConfigOption("effort", "Effort", "thought_level", "select", "medium", _EFFORTS),
            ConfigOption("fast", "Fast", "model_config", "select", "false", _SPEEDS),
        )
    ),
    commands=CommandsSection((AgentCommand("research", "Agent-advertised command"),)),
)
CURSOR = Capabilities(
    modes=True,
    effort=True,
    fast_toggle=True,
    subagent_rows=True,
    todos=True,
    ask_cards=True,
    plan_cards=True,
    parameterized_picker=True,
)


class Player:
    def __init__(self):
        self.rig = None
        self.now = NEW_YEAR
        self.clients = {}
        self._asides = 0

    async def play(self, steps, connect=None):
        """Where we differ from the recording. `connect(step)` opens a stream, or the host does."""
        found = []
        for step in steps:
            if step.direction == "op":
                await trio.testing.wait_all_tasks_blocked()
                await self.perform(**step.body)
                await trio.testing.wait_all_tasks_blocked()
            elif step.direction == "c2s":
                if step.connection not in self.clients:
                    stream = await (connect(step) if connect else self.rig.stream())
                    self.clients[step.connection] = LineClient(stream)
                await self.clients[step.connection].write(step.body)
            elif step.direction == "s2c":
                ours = await self.clients[step.connection].read()
                found += [f"{step.place} {line}" for line in differences(step.body, ours)]
        return found

    async def perform(self, name, agent="", **op):
        stub = self.rig.agent
        match name:
            case "text":
                await stub.report(TextEvent(op.get("text") or "x" * op["bytes"], agent=agent))
            case "thought":  # The recording's host ignores `bytes` here.
                await stub.report(ThoughtEvent(op.get("text", ""), agent=agent))
            case "tool":
                tool = Tool(op["id"], op["toolName"], op["status"], title=op.get("title", ""))
                await stub.report(ToolEvent(tool, agent=agent))
            case "permission":
                await stub.ask(from_json(Permission, op))
            case "spawn_subagent":
                await stub.report(SubagentEvent(Subagent(op["id"], status="running"), "spawned"))
            case "end":
                await stub.end("cancelled")
            case "advance_clock":
                self.now += op["ms"] / 1000
            case _:  # Our turns stay open by default, and our stop runs without being told to.
                assert name in ("hang_next", "run_stop"), name

    async def answer_aside(self, call, stream):
        self._asides = count = self._asides + 1
        pieces = [
            "You asked: ",
            call.question,
            f" (side question {count}).",
            " The session goes on.",
        ]
        for piece in pieces:
            stream(piece)
            await trio.sleep(0.06)
        return AsideAnswer("".join(pieces), "Grok", AsideUsage(1000 * count, 4, 800 * count))


def recorded_info(options):
    """The session's info, with the capabilities that a scenario's `host` line turns on."""
    capabilities = Capabilities(
        cancel=True,
        approvals=True,
        history_cursor=True,
        stop=options.get("stop", False),
        row_facts=options.get("rowFacts", False),
        presence=options.get("presence", False),
    )
    started_at = "2026-01-01T00:00:00Z" if options.get("startedAt") else ""
    return replace(
        INFO,
        capabilities=capabilities,
        permission_mode=options.get("permissionMode", ""),
        started_at=started_at,
    )


@asynccontextmanager
async def recorded_host(options, **more):
    player = Player()
    capabilities = replace(CURSOR, aside=options.get("aside", False))
    script = Script(capabilities, CATALOGS, INSTALL, on_aside=player.answer_aside)
    more.setdefault("info", recorded_info(options))
    async with scripted_host(script, clock=lambda: player.now, **more) as player.rig:
        yield player

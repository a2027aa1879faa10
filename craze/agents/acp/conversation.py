"""The parts of one run of an ACP agent. They share a single thread of decisions: the reader's."""

from collections.abc import Callable

import trio

from craze.agents.acp.asks import Asks
from craze.agents.acp.commands import Commands
from craze.agents.acp.controls import Controls
from craze.agents.acp.modes import Modes
from craze.agents.acp.peer import Incoming, Peer
from craze.agents.acp.settings import Settings
from craze.agents.acp.tool_calls import ToolCalls
from craze.agents.acp.turns import Turns
from craze.agents.interface import AgentLaunch
from craze.agents.meter import Meter
from craze.agents.outbox import Outbox
from craze.agents.provider import Provider
from protocol.acp.greeting import VERSION, Greeting
from protocol.acp.prompts import Cancel


class Conversation:
    def __init__(
        self,
        provider: Provider,
        launch: AgentLaunch,
        outbox: Outbox,
        tasks: trio.Nursery,
        receive: Callable[[Incoming], None],
    ) -> None:
        self.provider, self.launch, self.outbox, self.tasks = provider, launch, outbox, tasks
        self.greeting = Greeting(VERSION)
        self.children: dict[str, str] = {}
        """The running sub-agents' ids, by the session ids under which they stream."""
        self.peer = Peer(outbox, receive)
        self.settings = Settings()
        self.modes = Modes(self.settings, provider, launch.spec)
        self.controls = Controls(self.peer, outbox, self.settings, self.modes)
        self.commands = Commands(outbox, self.modes, tasks)
        self.tools = ToolCalls(outbox)
        self.turns = Turns(outbox, self.tools, lambda: self.peer.notify(Cancel(self.session_id)))
        self.asks = Asks(self.peer, outbox, self.turns, tasks, self.modes)
        handover = launch.handover
        self.briefing = (
            handover.briefing if handover and handover.session_id == launch.resume else ""
        )
        """What the first prompt tells a session that takes another's place."""
        self.meter = Meter(None if self.briefing else launch.spent)

    @property
    def session_id(self) -> str:
        return self.controls.session_id

"""The parts of one run of an ACP agent. They share a single thread of decisions: the reader's."""

from collections.abc import Callable

import trio

from craze.agents.acp.asks import AcpAsks
from craze.agents.acp.commands import Commands
from craze.agents.acp.controls import AcpControls
from craze.agents.acp.modes import Modes
from craze.agents.acp.rpc import Incoming, RpcPeer
from craze.agents.acp.settings import AcpOptions
from craze.agents.acp.tool_calls import ToolCalls
from craze.agents.acp.turns import AcpTurns
from craze.agents.interface import AgentLaunch
from craze.agents.provider import Provider
from craze.agents.report_batch import ReportBatch
from craze.agents.usage import UsageMeter
from protocol.acp.greeting import VERSION, Greeting
from protocol.acp.prompts import Cancel


class AcpRun:
    def __init__(
        self,
        provider: Provider,
        launch: AgentLaunch,
        outbox: ReportBatch,
        tasks: trio.Nursery,
        receive: Callable[[Incoming], None],
    ) -> None:
        self.provider, self.launch, self.outbox, self.tasks = provider, launch, outbox, tasks
        self.greeting = Greeting(VERSION)
        self.children: dict[str, str] = {}
        """The running sub-agents' ids, by the session ids under which they stream."""
        self.peer = RpcPeer(outbox, receive)
        self.settings = AcpOptions()
        self.modes = Modes(self.settings, provider, launch.spec)
        self.controls = AcpControls(self.peer, outbox, self.settings, self.modes)
        self.commands = Commands(outbox, self.modes, tasks)
        self.tools = ToolCalls(outbox)
        self.turns = AcpTurns(outbox, self.tools, lambda: self.peer.notify(Cancel(self.session_id)))
        self.asks = AcpAsks(self.peer, outbox, self.turns, tasks, self.modes)
        handover = launch.handover
        self.briefing = (
            handover.briefing if handover and handover.session_id == launch.resume else ""
        )
        """What the first prompt tells a session that takes another's place."""
        self.meter = UsageMeter(None if self.briefing else launch.spent)

    @property
    def session_id(self) -> str:
        return self.controls.session_id

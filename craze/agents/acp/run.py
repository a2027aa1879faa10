"""`AcpRun`: the state of one process of an ACP agent, which all its message handlers share."""

from collections.abc import Callable

import trio

from craze.agents.acp.asks import AcpAsks
from craze.agents.acp.controls import AcpControls
from craze.agents.acp.modes import AcpModes
from craze.agents.acp.options import AcpOptions
from craze.agents.acp.peer import AcpPeer
from craze.agents.acp.slash_commands import AcpSlashCommands
from craze.agents.acp.tool_calls import ToolCalls
from craze.agents.acp.turns import AcpTurns
from craze.agents.interface import AgentLaunch
from craze.agents.provider import Provider
from craze.agents.report_batch import ReportBatch
from craze.agents.usage import UsageMeter
from craze.system.rpc_peer import Incoming
from protocol.acp.handshake import VERSION, InitializeResult
from protocol.acp.prompts import Cancel


class AcpRun:
    """Nothing here needs a lock: handlers run one at a time in the reading task, and never wait."""

    def __init__(
        self,
        provider: Provider,
        launch: AgentLaunch,
        reports: ReportBatch,
        tasks: trio.Nursery,
        receive: Callable[[Incoming], None],
    ) -> None:
        self.provider, self.launch, self.reports, self.tasks = provider, launch, reports, tasks
        self.greeting = InitializeResult(VERSION)
        self.children: dict[str, str] = {}
        """The running sub-agents' ids, by the session ids under which they stream."""
        self.peer = AcpPeer(reports, receive)
        self.settings = AcpOptions()
        self.modes = AcpModes(self.settings, provider, launch.spec)
        self.controls = AcpControls(self.peer, reports, self.settings, self.modes)
        self.commands = AcpSlashCommands(reports, self.modes, tasks)
        self.tools = ToolCalls(reports)
        self.turns = AcpTurns(reports, self.tools, self._send_cancel)
        self.asks = AcpAsks(self.peer, reports, self.turns, tasks, self.modes)
        handover = launch.handover
        self.handover_text = (
            handover.summary if handover and handover.session_id == launch.resume else ""
        )
        """The earlier conversation, sent with the first prompt if the agent could not load it."""
        self.meter = UsageMeter(None if self.handover_text else launch.spent)

    @property
    def session_id(self) -> str:
        return self.controls.session_id

    def _send_cancel(self) -> None:
        self.peer.notify(Cancel.METHOD, Cancel(self.session_id))

"""The state that all handlers of one ACP process share, and its requests that await a person."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import trio

from actors import Reply
from craze.agents.acp.controls import AcpControls
from craze.agents.acp.modes import AcpModes
from craze.agents.acp.options import AcpOptions
from craze.agents.acp.rpc import AcpPeer
from craze.agents.acp.slash_commands import AcpSlashCommands
from craze.agents.acp.tool_calls import ToolCalls
from craze.agents.acp.turns import AcpTurn, AcpTurns
from craze.agents.interface import AgentLaunch, AskOpened, AskWithdrawn
from craze.agents.provider import Provider
from craze.agents.report_batch import ReportBatch
from craze.agents.usage import UsageMeter
from craze.system.rpc_peer import Incoming
from protocol.acp.handshake import VERSION, InitializeResult
from protocol.acp.prompts import Cancel
from protocol.control.asks import Answer, Ask, Permission, Plan
from protocol.jsonrpc import Request, RequestId

_MOST_OPEN = 64
ToReply: TypeAlias = Callable[[Answer | None], object]
"""Turns a person's answer into the reply that the agent expects. `None` means cancelled."""


class AcpAsks:
    """The open requests. Past `_MOST_OPEN`, a new one is answered as cancelled at once."""

    def __init__(
        self,
        peer: AcpPeer,
        reports: ReportBatch,
        turns: AcpTurns,
        tasks: trio.Nursery,
        modes: AcpModes,
    ) -> None:
        self._peer, self._reports, self._turns, self._tasks = peer, reports, turns, tasks
        self._modes = modes
        self._open: dict[Reply[Answer | None], RequestId] = {}

    def open(
        self,
        request: Incoming,
        ask: Ask,
        to_reply: ToReply,
        agent: str = "",
        carries_words: Callable[[Answer], bool] = lambda _: False,
        only_reads: bool = False,
    ) -> None:
        """Report `ask` to the session, and start a task that replies once it is answered."""
        if not isinstance(request, Request):
            return
        turn = self._turns.current
        if len(self._open) >= _MOST_OPEN or (turn and turn.cancelled):
            self._peer.respond(request.id, to_reply(None))
            return
        slot = Reply[Answer | None]()
        self._open[slot] = request.id
        self._turns.note_output()
        opened = AskOpened(ask, slot, agent, only_reads=only_reads, carries_words=carries_words)
        ends_turn = isinstance(ask, Permission) and self._turns.quirks.rejection_ends_turn
        self._reports.add(replace(opened, rejection_ends_turn=ends_turn))
        self._tasks.start_soon(self._answer, request.id, ask, slot, to_reply, turn)

    def withdraw(self, request_id: object) -> bool:
        """Take a request's card away, and say whether it was still waiting."""
        for slot, open_id in self._open.items():
            if open_id == request_id and not slot.answered:
                del self._open[slot]
                self._reports.add(AskWithdrawn(slot))
                return True
        return False

    async def _answer(
        self,
        request_id: RequestId,
        ask: Ask,
        slot: Reply[Answer | None],
        to_reply: ToReply,
        turn: AcpTurn | None,
    ) -> None:
        answer = await slot.wait()
        withdrawn = self._open.pop(slot, None) is None
        if answer is None and not withdrawn and turn and turn is self._turns.current:
            # Cancel before replying, or the agent would take the reply for a refusal and go on.
            self._turns.cancel()
        if answer and answer.accept and isinstance(ask, Plan) and self._modes.level == "read-only":
            answer = Answer(reject=True)
            self._reports.notice(
                "permissions", "the plan is not carried out: the session is read-only"
            )
        cancelled = answer is None or answer.cancel or withdrawn
        self._peer.respond(request_id, to_reply(None if cancelled else answer))
        await self._reports.flush()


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
        self.tools = ToolCalls(reports, whole_file_diffs=provider.whole_file_diffs)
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

"""The agent's requests that wait for a person's answer. Each gets exactly one reply."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import trio

from actors import Reply
from craze.agents.acp.modes import AcpModes
from craze.agents.acp.peer import AcpPeer
from craze.agents.acp.turns import AcpTurn, AcpTurns
from craze.agents.interface import AskOpened, AskWithdrawn
from craze.agents.report_batch import ReportBatch
from craze.system.rpc_peer import Incoming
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

"""`AcpPeer`: typed JSON-RPC calls to an agent, and the loop that reads its output."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import trio

from actors import Reply
from craze.agents.interface import AgentFailed
from craze.agents.process import AgentProcess
from craze.agents.report_batch import ReportBatch
from craze.system.rpc_peer import Incoming, RpcPeer
from craze.system.terminal_text import strip_controls
from protocol.acp.calls import AcpCall, describe_error
from protocol.acp.chunk_runs import joined_chunks
from protocol.acp.updates import Chunk
from protocol.codec import DecodeError
from protocol.control.errors import Refusal
from protocol.jsonrpc import ErrorObject, ErrorResponse, Response
from protocol.text import KIB, truncate_bytes

T = TypeVar("T")
_NOISE_BYTES = 512


class RpcError(Refusal):
    """The agent answered with an error."""

    def __init__(self, error: ErrorObject) -> None:
        super().__init__("failed", truncate_bytes(describe_error(error), 4 * KIB))
        self.rpc_code = error.code


class AcpPeer(RpcPeer):
    """Holds a caller back until the session has the reports that its reply caused.

    The session so learns of a changed setting, say, before the call that changed it returns.
    """

    def __init__(self, reports: ReportBatch, on_message: Callable[[Incoming], None]) -> None:
        super().__init__(on_message, self._log_noise)
        self._reports = reports
        self._callers: set[Callable[[Exception], None]] = set()
        self._to_wake: list[Callable[[], None]] = []
        self._closed = False
        self.on_chunk: Callable[[Chunk], None] | None = None
        """Once set, it gets the text chunks in place of `on_message`, with neighbours joined."""
        self._silence_limits: dict[trio.CancelScope, float] = {}

    async def call(self, call: AcpCall, apply: Callable[[object], T]) -> T:
        """Make a call, and return what `apply` makes of its result. Raises `Refusal`.

        `apply` runs in the reading task, in wire order, even if the caller has given up.
        """
        reply = Reply[T]()
        if self._closed:
            raise _gone()
        self.request(call.METHOD, call, partial(self._settle, call.METHOD, apply, reply))
        self._callers.add(reply.refuse)
        try:
            return await reply.wait()
        finally:
            self._callers.remove(reply.refuse)

    @contextmanager
    def move_on_after_silence(self, seconds: float) -> Iterator[None]:
        """Cancel the block once the agent has written nothing for that long."""
        with trio.move_on_after(seconds) as scope:
            self._silence_limits[scope] = seconds
            try:
                yield
            finally:
                del self._silence_limits[scope]

    def close(self) -> None:
        """Fail the calls that are waiting, and all later ones."""
        self._closed = True
        for refuse in self._callers:
            refuse(_gone())

    async def read_from(self, program: AgentProcess) -> None:
        """Handle the agent's output until it ends. The reports of each read go up as one batch."""
        more = True
        while more:
            lines, more = await program.read_lines()
            for scope, seconds in self._silence_limits.items():
                scope.deadline = trio.current_time() + seconds
            self._receive_lines(lines)
            await self._reports.flush()
            while self._to_wake:
                self._to_wake.pop()()
            if self.is_stalled:
                raise AgentFailed("acp: agent has stopped reading its input", "closed")

    def _receive_lines(self, lines: list[bytes]) -> None:
        on_chunk = self.on_chunk
        for each in joined_chunks(lines) if on_chunk else lines:
            if isinstance(each, bytes):
                self.receive_line(each)
            elif on_chunk:
                on_chunk(each)

    def _log_noise(self, line: bytes) -> None:
        text = line[:_NOISE_BYTES].decode("utf-8", "ignore")
        self._reports.log("agent_noise", f"not ACP, ignored: {strip_controls(text)}")

    def _settle(
        self,
        method: str,
        apply: Callable[[object], T],
        reply: Reply[T],
        message: Response | ErrorResponse,
    ) -> None:
        """Apply a reply now, and note its caller to be woken after the next flush."""
        try:
            if isinstance(message, ErrorResponse):
                raise RpcError(message.error)
            result = {} if message.result is None else message.result
            self._to_wake.append(partial(reply.send, apply(result)))
        except DecodeError as error:
            unreadable = Refusal("bad_catalog", f"the reply to {method} is unreadable: {error}")
            self._to_wake.append(partial(reply.refuse, unreadable))
        except Refusal as refusal:
            self._to_wake.append(partial(reply.refuse, refusal))


def _gone() -> Refusal:
    return Refusal("failed", "the agent has exited")

"""JSON-RPC with an agent's process: one task reads, another writes, and nobody else waits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import TypeAlias, TypeVar

import trio

from actors import Reply
from craze.agents.interface import AgentFailed
from craze.agents.process import Program
from craze.agents.report_batch import ReportBatch
from craze.system.terminal_text import strip_controls
from protocol import jsonrpc
from protocol.acp.calls import Call, describe_error
from protocol.acp.chunk_runs import joined_chunks
from protocol.codec import DecodeError
from protocol.control.errors import Refusal
from protocol.jsonrpc import ErrorObject, ErrorResponse, Notification, Request, RequestId, Response
from protocol.lenient_parse import parse_or_salvage
from protocol.text import KIB, MIB, truncate_bytes

T = TypeVar("T")
Incoming: TypeAlias = Request | Notification
_MOST_UNSENT = 256 * MIB
_NOISE_BYTES = 512


class RpcError(Refusal):
    """The agent answered with an error."""

    def __init__(self, error: ErrorObject) -> None:
        super().__init__("failed", truncate_bytes(describe_error(error), 4 * KIB))
        self.rpc_code = error.code


class RpcPeer:
    """Unsent bytes are bounded: an agent that has stopped reading is treated as dead."""

    def __init__(self, outbox: ReportBatch, receive: Callable[[Incoming], None]) -> None:
        self._outbox, self._receive = outbox, receive
        self._ids = count(1)
        self._awaited: dict[RequestId, Callable[[Response | ErrorResponse], None]] = {}
        self._callers: set[Callable[[Exception], None]] = set()
        self._to_wake: list[Callable[[], None]] = []
        self._unsent = bytearray()
        self._has_unsent = trio.Event()
        self._closed = False
        self.joins_chunks = False
        self._silence_limits: dict[trio.CancelScope, float] = {}

    def notify(self, call: Call) -> None:
        self._write(Notification(call.METHOD, call))

    def respond(self, request_id: RequestId, result: object) -> None:
        self._write(Response(request_id, result))

    def refuse(self, request_id: RequestId, code: int, message: str) -> None:
        self._write(ErrorResponse(request_id, ErrorObject(code, message)))

    def send(self, call: Call, on_reply: Callable[[Response | ErrorResponse], None]) -> None:
        """`on_reply` runs in the reader, between the messages before and after the reply."""
        request_id = next(self._ids)
        self._awaited[request_id] = on_reply
        self._write(Request(request_id, call.METHOD, call))

    async def call(self, call: Call, apply: Callable[[object], T]) -> T:
        """What `apply` makes of the result, once the reports that it added have gone up.

        A reply is applied even if the caller has given up. Raises `Refusal`.
        """
        reply = Reply[T]()
        if self._closed:
            raise _gone()
        self.send(call, partial(self._settle, call.METHOD, apply, reply))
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
        self._closed = True
        for refuse in self._callers:
            refuse(_gone())

    async def read_from(self, program: Program) -> None:
        """Until its output ends. Each read becomes one batch."""
        more = True
        while more:
            lines, more = await program.read_lines()
            for scope, seconds in self._silence_limits.items():
                scope.deadline = trio.current_time() + seconds
            for line in joined_chunks(lines) if self.joins_chunks else lines:
                self._take(line)
            await self._outbox.flush()
            while self._to_wake:
                self._to_wake.pop()()
            if len(self._unsent) > _MOST_UNSENT:
                raise AgentFailed("acp: agent has stopped reading its input", "closed")

    async def write_to(self, stream: trio.abc.SendStream) -> None:
        while True:
            await self._has_unsent.wait()
            data, self._unsent, self._has_unsent = self._unsent, bytearray(), trio.Event()
            try:
                await stream.send_all(data)
            except trio.BrokenResourceError:
                return  # The reader will see the exit, and knows more about it.

    def _write(self, message: jsonrpc.Message) -> None:
        self._unsent += jsonrpc.frame(message)
        self._has_unsent.set()

    def _take(self, line: bytes) -> None:
        try:
            message = parse_or_salvage(line)
        except DecodeError:
            return self._noise(line)
        if isinstance(message, Notification | Request):
            self._receive(message)
        elif message.id is not None and message.id in self._awaited:
            self._awaited.pop(message.id)(message)
        else:
            self._noise(line)
        return None

    def _noise(self, line: bytes) -> None:
        text = line[:_NOISE_BYTES].decode("utf-8", "ignore")
        self._outbox.log("agent_noise", f"not ACP, ignored: {strip_controls(text)}")

    def _settle(
        self,
        method: str,
        apply: Callable[[object], T],
        reply: Reply[T],
        message: Response | ErrorResponse,
    ) -> None:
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

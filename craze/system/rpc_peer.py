"""One end of a JSON-RPC conversation over a pair of pipes.

The peer numbers requests, matches replies to them, and buffers what is to be sent. Its owner runs
`write_to` as a task, and passes each line that it reads to `receive_line`. No other method waits,
so a handler can answer from within the reading task, and messages are handled in wire order.
"""

from collections.abc import Callable
from itertools import count
from typing import TypeAlias

import trio

from protocol import jsonrpc
from protocol.codec import DecodeError
from protocol.jsonrpc import (
    ErrorObject,
    ErrorResponse,
    Notification,
    Request,
    RequestId,
    Response,
    parse_or_salvage,
)
from protocol.text import MIB

Incoming: TypeAlias = Request | Notification
OnReply: TypeAlias = Callable[[Response | ErrorResponse], None]
_MOST_UNSENT = 256 * MIB


class RpcPeer:
    """`on_message` gets the other end's requests and notifications.

    `on_noise` gets each line that is not JSON-RPC, or that answers no request which is waiting.
    """

    def __init__(
        self, on_message: Callable[[Incoming], None], on_noise: Callable[[bytes], None]
    ) -> None:
        self._on_message, self._on_noise = on_message, on_noise
        self._ids = count(1)
        self._awaited: dict[RequestId, OnReply] = {}
        self._unsent = bytearray()
        self._has_unsent = trio.Event()
        self._is_finishing = False

    @property
    def is_stalled(self) -> bool:
        """Whether the other end has stopped reading. The owner must then end the conversation."""
        return len(self._unsent) > _MOST_UNSENT

    def notify(self, method: str, params: object) -> None:
        self._write(Notification(method, params))

    def request(self, method: str, params: object, on_reply: OnReply) -> RequestId:
        """Send a request. `on_reply` runs in the reading task, before the next line is handled."""
        request_id = next(self._ids)
        self._awaited[request_id] = on_reply
        self._write(Request(request_id, method, params))
        return request_id

    def respond(self, request_id: RequestId, result: object) -> None:
        self._write(Response(request_id, result))

    def refuse(self, request_id: RequestId | None, code: int, message: str) -> None:
        self._write(ErrorResponse(request_id, ErrorObject(code, message)))

    def receive_line(self, line: bytes) -> None:
        try:
            message = parse_or_salvage(line)
        except DecodeError:
            self._on_noise(line)
            return
        if isinstance(message, Notification | Request):
            self._on_message(message)
        elif message.id is not None and message.id in self._awaited:
            self._awaited.pop(message.id)(message)
        else:
            self._on_noise(line)

    async def write_to(self, stream: trio.abc.SendStream) -> None:
        """Send what is buffered, until `finish_writing`, a cancellation or a broken pipe."""
        while self._unsent or not self._is_finishing:
            await self._has_unsent.wait()
            data, self._unsent, self._has_unsent = self._unsent, bytearray(), trio.Event()
            try:
                await stream.send_all(data)
            except trio.BrokenResourceError:
                return  # The reading task will see the exit, and can say more about it.

    def finish_writing(self) -> None:
        """Make `write_to` return once it has sent all that is buffered."""
        self._is_finishing = True
        self._has_unsent.set()

    def _write(self, message: jsonrpc.Message) -> None:
        self._unsent += jsonrpc.frame(message)
        self._has_unsent.set()

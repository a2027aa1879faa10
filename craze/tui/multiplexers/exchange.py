"""Sending one JSON request to a multiplexer's socket, and reading its reply."""

import json
import time
from collections.abc import Mapping
from typing import Any

import trio

from craze.client.transport import socket_dialer
from craze.errors import Failure
from protocol.lines import LineSplitter
from protocol.text import MIB

TIMEOUT_SECONDS = 0.5


class SocketExchange:
    def __init__(self, socket: str) -> None:
        self._dialer = socket_dialer(socket)
        self._seq = 0

    def next_seq(self) -> int:
        """Return a number that rises across runs, so that an older craze's report never wins."""
        self._seq = max(self._seq + 1, time.time_ns() // 1000)
        return self._seq

    async def ask(self, request: Mapping[str, object]) -> Mapping[str, Any]:
        """Send `request`, and return the `result` of its reply. Raises `Failure`."""
        with trio.move_on_after(TIMEOUT_SECONDS):
            async with self._dialer() as stream:
                try:
                    await stream.send_all(json.dumps(request).encode() + b"\n")
                    return await _result(stream, request["id"])
                except (trio.BrokenResourceError, ValueError):
                    raise Failure("its reply could not be read") from None
        raise Failure("it did not answer in time")


async def _result(stream: trio.abc.Stream, request_id: object) -> Mapping[str, Any]:
    splitter = LineSplitter(MIB)
    async for data in stream:
        for line in splitter.feed(data):
            reply = json.loads(line) if isinstance(line, bytes) else None
            if isinstance(reply, dict) and "event" not in reply and reply.get("id") == request_id:
                if isinstance(result := reply.get("result"), dict):
                    return result
                raise Failure("it refused the report")
    raise Failure("it hung up without a reply")

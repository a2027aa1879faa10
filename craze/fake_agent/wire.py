"""JSON-RPC on the process's stdout, safe to write from any thread."""

from __future__ import annotations

import itertools
import json
import os
import sys
import threading
import time
from collections.abc import Callable

from craze.fake_agent import variables

TYPE_CHECKING = False  # Importing `typing` would slow the start.
if TYPE_CHECKING:
    from typing import Any, NoReturn

Json = dict[str, "Any"]

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND = -32700, -32600, -32601
INVALID_PARAMS, INTERNAL_ERROR, AUTH_REQUIRED = -32602, -32603, -32000

write_lock = threading.RLock()  # Hold it to keep several writes together.
_request_ids = itertools.count()
_unanswered: dict[object, OutgoingRequest] = {}


class ErrorReply(Exception):
    """Raise it in a handler or a turn to answer the request with an error."""

    def __init__(self, code: int, message: str, data: Json | None = None) -> None:
        self.error = {"code": code, "message": message, **({"data": data} if data else {})}


class IncomingRequest:
    """A request or notification from the client. Answering a notification does nothing."""

    def __init__(self, message: Json) -> None:
        self.method: str = message.get("method", "")
        self.params: Json = message.get("params") or {}
        self.id: object = message.get("id")
        self._needs_answer = "id" in message

    def reply(self, result: Json | None) -> None:
        self._answer(result=result)

    def refuse(self, refusal: ErrorReply) -> None:
        self._answer(error=refusal.error)

    def _answer(self, **body: object) -> None:
        if self._needs_answer:
            self._needs_answer = False
            write(frame(id=self.id, **body))


class OutgoingRequest:
    """A request to the client. Creating it sends it."""

    def __init__(self, method: str, params: Json, request_id: int | None = None) -> None:
        self.id = next(_request_ids) if request_id is None else request_id
        self._answered = threading.Event()
        self._response: Json = {}
        _unanswered[self.id] = self
        write(frame(id=self.id, method=method, params=params))

    def answer(self) -> Json:
        """Wait for the result, or for `{"error": code}`. A client answers even after a cancel."""
        self._answered.wait()
        if "error" in self._response:
            return {"error": self._response["error"].get("code")}
        return self._response.get("result") or {}

    def settle(self, response: Json) -> None:
        self._response = response
        self._answered.set()


def deliver_response(response: Json) -> None:
    if ask := _unanswered.pop(response.get("id"), None):
        ask.settle(response)


def frame(**message: object) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode() + b"\n"


def notify(method: str, params: Json) -> None:
    write(frame(method=method, params=params))


def write(data: bytes) -> None:
    rest = memoryview(data)
    with write_lock:
        while rest:
            try:
                rest = rest[os.write(1, rest) :]
            except BlockingIOError:
                time.sleep(0.001)
            except OSError:
                exit_process()


def log(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr, flush=True)


def exit_process() -> NoReturn:
    """The client has gone: exit, whatever the other threads are doing."""
    time.sleep(variables.seconds_after_stdin())
    os._exit(0)


def spawn(job: Callable[[], object]) -> threading.Thread:
    """Run `job` beside the thread that reads stdin, which must never wait."""
    thread = threading.Thread(target=job, daemon=True)
    thread.start()
    return thread

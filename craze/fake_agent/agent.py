"""The fake agent's process: read the client's lines, and hand each to the script."""

from __future__ import annotations

import json
import sys

from craze.fake_agent import variables, wire
from craze.fake_agent.session import FakeSession
from craze.fake_agent.wire import ErrorReply, IncomingRequest, Json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from craze.fake_agent.script import Script


class FakeAgent:
    def __init__(self, script: Script, *, forced: bool) -> None:
        self.script = script
        self.forced = forced  # told on the command line not to ask for permission
        self.sessions: dict[str, FakeSession] = {}

    def serve(self) -> None:
        for line in sys.stdin.buffer:
            if line.strip():
                self._read(line)
        wire.leave()

    def open_session(self, request: IncomingRequest) -> FakeSession:
        """The session that a request to create, load or resume one brings about."""
        if request.method == "session/new":
            session_id = variables.session_id(self.script.session_id, request.params["cwd"])
        else:
            session_id = request.params["sessionId"]
        session = self.sessions[session_id] = FakeSession(self, session_id, request)
        return session

    def session(self, request: IncomingRequest) -> FakeSession:
        if session := self.sessions.get(request.params["sessionId"]):
            return session
        raise ErrorReply(wire.INVALID_PARAMS, "unknown session")

    def _read(self, line: bytes) -> None:
        variables.dump("CALLS", line.decode(errors="surrogateescape").strip())
        try:
            message = json.loads(line)
        except ValueError:
            return IncomingRequest({"id": None}).refuse(ErrorReply(wire.PARSE_ERROR, "parse error"))
        if not isinstance(message, dict):
            return IncomingRequest({"id": None}).refuse(
                ErrorReply(wire.INVALID_REQUEST, "invalid request")
            )
        return self._handle(message)

    def _handle(self, message: Json) -> None:
        request = IncomingRequest(message)
        try:
            if "method" in message:
                self.script.handler(request.method)(self, request)
            else:
                wire.settle(message)
        except ErrorReply as refusal:
            request.refuse(refusal)
        except (AttributeError, KeyError, TypeError) as error:
            request.refuse(ErrorReply(wire.INVALID_PARAMS, f"invalid params: {error!r}"))

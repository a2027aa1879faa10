"""The fake agent's process: read the client's lines, and hand each to the script."""

from __future__ import annotations

import json
import sys

from craze.agents.fake import variables, wire
from craze.agents.fake.session import Session
from craze.agents.fake.wire import Json, Refusal, Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from craze.agents.fake.script import Script


class Agent:
    def __init__(self, script: Script, *, forced: bool) -> None:
        self.script = script
        self.forced = forced  # told on the command line not to ask for permission
        self.sessions: dict[str, Session] = {}

    def serve(self) -> None:
        for line in sys.stdin.buffer:
            if line.strip():
                self._read(line)
        wire.leave()

    def open_session(self, request: Request) -> Session:
        """The session that a request to create, load or resume one brings about."""
        if request.method == "session/new":
            session_id = variables.session_id(self.script.session_id, request.params["cwd"])
        else:
            session_id = request.params["sessionId"]
        session = self.sessions[session_id] = Session(self, session_id, request)
        return session

    def session(self, request: Request) -> Session:
        if session := self.sessions.get(request.params["sessionId"]):
            return session
        raise Refusal(wire.INVALID_PARAMS, "unknown session")

    def _read(self, line: bytes) -> None:
        variables.dump("CALLS", line.decode(errors="surrogateescape").strip())
        try:
            message = json.loads(line)
        except ValueError:
            return Request({"id": None}).refuse(Refusal(wire.PARSE_ERROR, "parse error"))
        if not isinstance(message, dict):
            return Request({"id": None}).refuse(Refusal(wire.INVALID_REQUEST, "invalid request"))
        return self._handle(message)

    def _handle(self, message: Json) -> None:
        request = Request(message)
        try:
            if "method" in message:
                self.script.handler(request.method)(self, request)
            else:
                wire.settle(message)
        except Refusal as refusal:
            request.refuse(refusal)
        except (AttributeError, KeyError, TypeError) as error:
            request.refuse(Refusal(wire.INVALID_PARAMS, f"invalid params: {error!r}"))

"""The fake agent's loop, a well-behaved handler for each ACP method, and `Script` to vary them."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable

from craze.fake_agent import defaults, variables, wire
from craze.fake_agent.session import FakeSession, FakeTurn, Play
from craze.fake_agent.verbs import converse
from craze.fake_agent.wire import ErrorReply, IncomingRequest, Json


class FakeAgent:
    """Reads the client's lines, and passes each request to the script's handler for its method."""

    def __init__(
        self, script: Script, find_script: Callable[[str], Script | None], *, forced: bool
    ) -> None:
        self.script, self._find_script = script, find_script
        self.forced = forced  # The command line said not to ask for permission.
        self.sessions: dict[str, FakeSession] = {}

    def serve(self) -> None:
        for line in sys.stdin.buffer:
            if line.strip():
                self._read(line)
        wire.exit_process()

    def open_session(self, request: IncomingRequest) -> FakeSession:
        """Make the session for a request that creates, loads or resumes one."""
        if request.method == "session/new":
            session_id = variables.session_id(self.script.session_id, request.params["cwd"])
        else:
            session_id = request.params["sessionId"]
        script = self.script
        session = self.sessions[session_id] = FakeSession(
            session_id,
            request,
            forced=self.forced,
            mode=script.mode,
            models=script.models,
            options=script.options,
            commands=script.commands,
            remembers=script.remembers,
            find_play=self._find_play,
        )
        return session

    def _find_play(self, name: str) -> Play | None:
        script = self._find_script(name)
        return script.play if script else None

    def session(self, request: IncomingRequest) -> FakeSession:
        if session := self.sessions.get(request.params["sessionId"]):
            return session
        raise ErrorReply(wire.INVALID_PARAMS, "unknown session")

    def _read(self, line: bytes) -> None:
        variables.dump("CALLS", line.decode(errors="surrogateescape").strip())
        try:
            message = json.loads(line)
        except ValueError:
            IncomingRequest({"id": None}).refuse(ErrorReply(wire.PARSE_ERROR, "parse error"))
            return
        if isinstance(message, dict):
            self._handle(message)
        else:
            IncomingRequest({"id": None}).refuse(
                ErrorReply(wire.INVALID_REQUEST, "invalid request")
            )

    def _handle(self, message: Json) -> None:
        request = IncomingRequest(message)
        try:
            if "method" in message:
                self.script.handler(request.method)(self, request)
            else:
                wire.deliver_response(message)
        except ErrorReply as refusal:
            request.refuse(refusal)
        except (AttributeError, KeyError, TypeError) as error:
            request.refuse(ErrorReply(wire.INVALID_PARAMS, f"invalid params: {error!r}"))


Handler = Callable[[FakeAgent, IncomingRequest], None]


def refusing(code: int, message: str) -> Handler:
    """Make a handler that answers with this error."""
    return lambda _, request: request.refuse(ErrorReply(code, message))


not_found = refusing(wire.METHOD_NOT_FOUND, "method not found")


def never_answer(agent: FakeAgent, request: IncomingRequest) -> None:
    """Leave the client waiting."""


def initialize(agent: FakeAgent, request: IncomingRequest) -> None:
    request.reply(agent.script.greeting())


def authenticate(agent: FakeAgent, request: IncomingRequest) -> None:
    offered = [method["id"] for method in agent.script.greeting()["authMethods"]]
    require(request.params["methodId"] in offered, "unknown auth method")
    request.reply({})


def new_session(agent: FakeAgent, request: IncomingRequest) -> None:
    announce(agent, agent.open_session(request), request)


def load_session(agent: FakeAgent, request: IncomingRequest) -> None:
    session = agent.open_session(request)
    for update in session.history.updates():
        session.update(update)
    announce(agent, session, request)


def announce(agent: FakeAgent, session: FakeSession, request: IncomingRequest) -> None:
    """Answer the request that opened `session`, then list its commands."""
    name = {"sessionId": session.id} if request.method == "session/new" else {}
    request.reply(name | agent.script.settings(session))
    if not variables.get("LATE_CATALOG"):
        session.list_commands()


def setting_mode(known: tuple[str, ...]) -> Handler:
    def handle(agent: FakeAgent, request: IncomingRequest) -> None:
        require(request.params["modeId"] in known, "unknown mode")
        agent.session(request).mode = request.params["modeId"]
        request.reply({})

    return handle


def set_model(agent: FakeAgent, request: IncomingRequest) -> None:
    session = agent.session(request)
    models = agent.script.settings(session)["models"]["availableModels"]
    require(request.params["modelId"] in [model["modelId"] for model in models], "unknown model")
    session.model = request.params["modelId"]
    request.reply({})


def changing_option(answer: Callable[[FakeSession, IncomingRequest], None]) -> Handler:
    """Make a handler that checks and applies an option, and leaves the reply to `answer`."""

    def handle(agent: FakeAgent, request: IncomingRequest) -> None:
        session = agent.session(request)
        option_id, value = request.params["configId"], request.params["value"]
        check_option(session, option_id, value)

        def apply() -> None:
            session.choose(option_id, value)
            answer(session, request)

        when_released(apply)

    return handle


def check_option(session: FakeSession, option_id: str, value: object) -> None:
    require(option_id != variables.get("SET_REFUSE"), f"option {option_id} is refused")
    offered = [(o["id"], choice["value"]) for o in session.options() for choice in o["options"]]
    require((option_id, value) in offered, "unknown option or value")


def when_released(change: Callable[[], None]) -> None:
    """Make a change now, or once the test writes to the FIFO in `CRAZE_FAKE_SET_GATE`."""

    def held() -> None:
        variables.wait_for_byte(fifo)
        change()

    if fifo := variables.get("SET_GATE"):
        wire.spawn(held)
    else:
        change()


def reply_with_options(session: FakeSession, request: IncomingRequest) -> None:
    request.reply({"configOptions": session.options()})


def prompt(agent: FakeAgent, request: IncomingRequest) -> None:
    session = agent.session(request)
    variables.dump("PROMPTS", json.dumps(request.params["prompt"]))
    variables.log_to_stderr()
    turn = FakeTurn(session, request)
    if variables.get("LATE_CATALOG") and turn.number == 1:
        session.list_commands()
    agent.script.on_prompt(turn)
    session.open(turn)
    session.after_earlier_turns(lambda: agent.script.run_turn(turn))


def cancel(agent: FakeAgent, request: IncomingRequest) -> None:
    session = agent.session(request)
    session.calls.append("cancel")
    session.cancel()
    request.reply({})


def require(condition: bool, message: str) -> None:
    if not condition:
        raise ErrorReply(wire.INVALID_PARAMS, message)


HANDLERS: dict[str, Handler] = {
    "initialize": initialize,
    "authenticate": authenticate,
    "session/new": new_session,
    "session/load": load_session,
    "session/set_mode": setting_mode(defaults.MODES),
    "session/set_model": set_model,
    "session/set_config_option": changing_option(reply_with_options),
    "session/prompt": prompt,
    "session/cancel": cancel,
}


class Script:
    """What the agent does in a turn, and where else it differs from a well-behaved one.

    `on` replaces handlers by method name, and `greeting` replaces fields of the `initialize` reply.
    This class speaks Cursor's dialect, and a subclass speaks another.
    """

    def __init__(
        self,
        about: str,
        play: Play = converse,
        *,
        on: dict[str, Handler] | None = None,
        greeting: Json | None = None,
        options: Callable[[FakeSession], list[Json]] = lambda _: [],
        commands: list[Json] | None = defaults.COMMANDS,
        mode: str = "agent",
        models: tuple[str, ...] = defaults.MODELS,
        session_id: str = "fake-session-1",
        remembers: bool = True,
    ) -> None:
        self.about, self.play = about, play
        self._on, self._greeting = on or {}, greeting or {}
        self.options, self.commands = options, commands
        self.mode, self.models = mode, models
        self.session_id, self.remembers = session_id, remembers

    def handler(self, method: str) -> Handler:
        return self._on.get(method) or self.default_handlers().get(method, not_found)

    def greeting(self) -> Json:
        return self.default_greeting() | self._greeting

    def default_handlers(self) -> dict[str, Handler]:
        return HANDLERS

    def default_greeting(self) -> Json:
        return defaults.GREETING

    def settings(self, session: FakeSession) -> Json:
        """The modes, models and options in the reply that opens a session."""
        models = defaults.models(session.model, self.models)
        offered = {"modes": defaults.modes(session.mode), "models": models}
        options = self.options(session)
        return {**offered, "configOptions": options} if options else offered

    def on_prompt(self, turn: FakeTurn) -> None:
        """Called as a prompt arrives. In Cursor's dialect, it cancels the one before."""
        turn.session.cancel()

    def run_turn(self, turn: FakeTurn) -> None:
        turn.play(self.play)
        turn.reply()

"""How a well-behaved agent answers each method of ACP. Scripts replace these one at a time."""

from __future__ import annotations

import json
from collections.abc import Callable

from craze.fake_agent import gates, offers, variables, wire
from craze.fake_agent.agent import FakeAgent
from craze.fake_agent.session import FakeSession
from craze.fake_agent.turn import FakeTurn
from craze.fake_agent.wire import ErrorReply, IncomingRequest

Handler = Callable[[FakeAgent, IncomingRequest], None]


def refusing(code: int, message: str) -> Handler:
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
    announce(agent.open_session(request), request)


def load_session(agent: FakeAgent, request: IncomingRequest) -> None:
    session = agent.open_session(request)
    for update in session.history.updates():
        session.update(update)
    announce(session, request)


def announce(session: FakeSession, request: IncomingRequest) -> None:
    """Answer the request that opened `session`, then list its commands."""
    name = {"sessionId": session.id} if request.method == "session/new" else {}
    request.reply(name | session.script.settings(session))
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
    """A handler that checks and applies a change of option, and leaves the reply to `answer`."""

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
    def held() -> None:
        gates.wait_for_byte(fifo)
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
    agent.script.admit(turn)
    session.start(turn)


def cancel(agent: FakeAgent, request: IncomingRequest) -> None:
    session = agent.session(request)
    session.calls.append("cancel")
    session.cancel()
    request.reply({})


def require(condition: bool, complaint: str) -> None:
    if not condition:
        raise ErrorReply(wire.INVALID_PARAMS, complaint)


HANDLERS: dict[str, Handler] = {
    "initialize": initialize,
    "authenticate": authenticate,
    "session/new": new_session,
    "session/load": load_session,
    "session/set_mode": setting_mode(offers.MODES),
    "session/set_model": set_model,
    "session/set_config_option": changing_option(reply_with_options),
    "session/prompt": prompt,
    "session/cancel": cancel,
}

"""Scripts with config options, and the odd ways that agents answer a change of one."""

from craze.fake_agent import defaults, updates, variables, wire
from craze.fake_agent.agent import (
    HANDLERS,
    FakeAgent,
    Handler,
    Script,
    changing_option,
    not_found,
    refusing,
    reply_with_options,
)
from craze.fake_agent.session import FakeSession, FakeTurn
from craze.fake_agent.wire import IncomingRequest, Json

SET_OPTION = "session/set_config_option"
CHOICES = {  # For each option: its category, its default, then its other values.
    "effort": ("thought_level", "medium", "low", "high"),
    "reasoning": ("thought_level", "low", "high", "max"),
    "thinking": ("thought_level", "true", "false"),
    "fast": ("model_config", "false", "true"),
}
OPTIONS_BY_MODEL = {
    "fake-large": ("effort", "fast"),
    "fake-small": ("fast",),
    "fake-thinker": ("thinking", "reasoning"),
    "fake-plain": (),
}


def select(option_id: str, category: str, current: str, values: tuple[str, ...]) -> Json:
    return {
        "id": option_id,
        "name": defaults.label(option_id),
        "category": category,
        "type": "select",
        "currentValue": current,
        "options": [{"value": value, "name": defaults.label(value)} for value in values],
    }


def option(session: FakeSession, option_id: str) -> Json:
    category, *values = CHOICES[option_id]
    current = session.chosen.get((session.model, option_id), values[0])
    return select(option_id, category, current, tuple(values))


def effort_options(session: FakeSession) -> list[Json]:
    return [option(session, "effort"), option(session, "fast")]


def model_option(session: FakeSession) -> list[Json]:
    return [select("model", "model", session.model, session.models)]


def options_of_model(session: FakeSession) -> list[Json]:
    return model_option(session) + [option(session, o) for o in OPTIONS_BY_MODEL[session.model]]


def say_settings(turn: FakeTurn) -> None:
    session = turn.session
    current = {"mode": session.mode, "model": session.model}
    current |= {offered["id"]: offered["currentValue"] for offered in session.options()}
    turn.say("settings: " + " ".join(f"{name}={value}" for name, value in current.items()))


def push_options(session: FakeSession) -> None:
    session.update(updates.options(session.options()))


def offer_options_late(agent: FakeAgent, request: IncomingRequest) -> None:
    def push() -> None:
        variables.step(0.2)
        push_options(session)

    session = agent.open_session(request)
    request.reply({"sessionId": session.id, "modes": defaults.modes(session.mode)})
    wire.spawn(push)


def update_before_naming(agent: FakeAgent, request: IncomingRequest) -> None:
    session = agent.open_session(request)
    session.list_commands()
    session.update(updates.title("Fake title"))
    push_options(session)
    request.reply({"sessionId": session.id, "modes": defaults.modes(session.mode)})


def reply_without_model(session: FakeSession, request: IncomingRequest) -> None:
    request.reply({"configOptions": session.options()[1:]})


def push_stale_then_reply(agent: FakeAgent, request: IncomingRequest) -> None:
    push_options(agent.session(request))
    HANDLERS[SET_OPTION](agent, request)


def reply_then_choose(option_id: str, value: str) -> Handler:
    """The agent changes its own mind right after the reply, so the later push must win."""

    def answer(session: FakeSession, request: IncomingRequest) -> None:
        reply_with_options(session, request)
        session.choose(option_id, value)
        push_options(session)

    return changing_option(answer)


def replying(result: Json) -> Handler:
    return changing_option(lambda _, request: request.reply(result))


def per_model(about: str, set_option: Handler = HANDLERS[SET_OPTION]) -> Script:
    models = tuple(OPTIONS_BY_MODEL)
    return Script(about, on={SET_OPTION: set_option}, options=options_of_model, models=models)


def with_model_option(about: str, method: str, handler: Handler) -> Script:
    return Script(about, on={method: handler}, options=model_option)


SCRIPTS = {
    "settings": Script(
        "Offer effort and fast; say `settings: mode=… model=…` and each option",
        say_settings,
        options=effort_options,
    ),
    "effort": Script("Offer the options effort and fast", options=effort_options),
    "modelconfig": Script("Offer the model as a config option", options=model_option),
    "modelconfig-refuse": with_model_option(
        "The same, and refuse set_model with -32601", "session/set_model", not_found
    ),
    "modellate": with_model_option(
        "Offer models only in an update, a step (200 ms) late", "session/new", offer_options_late
    ),
    "preinstall": with_model_option(
        "Send commands, title and options before the session's id",
        "session/new",
        update_before_naming,
    ),
    "permodel": per_model("Offer four models, each with options of its own"),
    "permodel-empty": per_model(
        "Answer a change with an empty list", replying({"configOptions": []})
    ),
    "permodel-noreply": per_model("Answer a change with no list at all", replying({})),
    "permodel-refuse": per_model(
        "Refuse each change with -32602", refusing(wire.INVALID_PARAMS, "option refused")
    ),
    "permodel-nomodel": per_model(
        "Answer a change with a list that lacks the model", changing_option(reply_without_model)
    ),
    "permodel-pushbefore": per_model("Push the old list, then answer", push_stale_then_reply),
    "permodel-pushafter": per_model(
        "Answer, then push a list with fast on", reply_then_choose("fast", "true")
    ),
    "permodel-pushmodel-after": per_model(
        "Answer, then push a change to fake-plain", reply_then_choose("model", "fake-plain")
    ),
}

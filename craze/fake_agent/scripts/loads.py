"""Scripts that replay a fixed history, well or badly. All refuse `session/new`."""

from collections.abc import Callable

from craze.fake_agent import defaults, updates, wire
from craze.fake_agent.agent import FakeAgent, Handler, Script, announce, never_answer, refusing
from craze.fake_agent.wire import ErrorReply, IncomingRequest, Json

REPLAY = [
    updates.user("earlier prompt"),
    updates.thought("earlier thought"),
    updates.command("replay-0-1", "echo earlier"),
    updates.done("replay-0-1", "earlier\n"),
    updates.message("earlier reply"),
]


def replaying(history: Callable[[], list[Json]], failure: str | None = None) -> Handler:
    def load(agent: FakeAgent, request: IncomingRequest) -> None:
        session = agent.open_session(request)
        for update in history():
            session.update(update)
        if failure:
            raise ErrorReply(wire.INTERNAL_ERROR, failure)
        announce(agent, session, request)

    return load


def only(load: Handler) -> dict[str, Handler]:
    """The handlers of a script that loads sessions with `load`, and refuses to create one."""
    refuse = refusing(wire.INTERNAL_ERROR, "this script only loads sessions")
    return {"session/new": refuse, "session/load": load}


def long_history() -> list[Json]:
    return [REPLAY[0], *(updates.message(f"line {n}\n") for n in range(1, 601))]


def huge_output() -> str:
    return ("x" * 1023 + "\n") * (30 * 1024)


def huge_history() -> list[Json]:
    return [*REPLAY[:3], updates.done("replay-0-1", huge_output()), REPLAY[4]]


def stale_settings() -> list[Json]:
    return [*REPLAY, updates.mode(defaults.MODES[1])]


SCRIPTS = {
    "load": Script("Replay one turn, ending `earlier reply`", on=only(replaying(REPLAY.copy))),
    "load-missing": Script(
        "Refuse the load with -32602",
        on=only(refusing(wire.INVALID_PARAMS, "session not found")),
    ),
    "load-hang": Script("Never answer the load", on=only(never_answer)),
    "load-long": Script("Replay 600 chunks", on=only(replaying(long_history))),
    "load-huge": Script("Replay a tool result of 30 MiB", on=only(replaying(huge_history))),
    "load-half": Script(
        "Replay half of what load does, then fail with -32603",
        on=only(replaying(lambda: REPLAY[:3], "the session file is damaged")),
    ),
    "load-settings": Script(
        "Replay mode `plan`, then answer with mode `agent`", on=only(replaying(stale_settings))
    ),
}

"""A script: what the fake agent does in a turn, and where else it departs from a plain agent."""

from __future__ import annotations

from collections.abc import Callable

from craze.fake_agent import methods, offers
from craze.fake_agent.methods import Handler
from craze.fake_agent.session import FakeSession
from craze.fake_agent.turn import FakeTurn
from craze.fake_agent.verbs import converse
from craze.fake_agent.wire import Json

Play = Callable[[FakeTurn], object]


class Script:
    """`on` replaces handlers by method name, and `greeting` fields of the `initialize` reply.

    As it stands, it speaks Cursor's dialect. A subclass speaks another.
    """

    def __init__(
        self,
        about: str,
        play: Play = converse,
        *,
        on: dict[str, Handler] | None = None,
        greeting: Json | None = None,
        options: Callable[[FakeSession], list[Json]] = lambda _: [],
        commands: list[Json] | None = offers.COMMANDS,
        mode: str = "agent",
        models: tuple[str, ...] = offers.MODELS,
        session_id: str = "fake-session-1",
        remembers: bool = True,
    ) -> None:
        self.about, self.play = about, play
        self._on, self._greeting = on or {}, greeting or {}
        self.options, self.commands = options, commands
        self.mode, self.models = mode, models
        self.session_id, self.remembers = session_id, remembers

    def handler(self, method: str) -> Handler:
        return self._on.get(method) or self.usual_handlers().get(method, methods.not_found)

    def greeting(self) -> Json:
        return self.usual_greeting() | self._greeting

    def usual_handlers(self) -> dict[str, Handler]:
        return methods.HANDLERS

    def usual_greeting(self) -> Json:
        return offers.GREETING

    def settings(self, session: FakeSession) -> Json:
        """What the reply that opens a session offers."""
        models = offers.models(session.model, self.models)
        offered = {"modes": offers.modes(session.mode), "models": models}
        options = self.options(session)
        return {**offered, "configOptions": options} if options else offered

    def admit(self, turn: FakeTurn) -> None:
        """A prompt has come. For Cursor, it cancels the one before."""
        turn.session.cancel()

    def perform(self, turn: FakeTurn) -> None:
        turn.play(self.play)
        turn.reply()

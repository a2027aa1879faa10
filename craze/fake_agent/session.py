"""One session of the fake agent: its settings, and its turns, played one after another."""

from __future__ import annotations

import threading
from collections.abc import Callable

from craze.fake_agent import wire
from craze.fake_agent.history import FakeHistory
from craze.fake_agent.wire import IncomingRequest, Json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from craze.fake_agent.agent import FakeAgent
    from craze.fake_agent.turn import FakeTurn


class FakeSession:
    def __init__(self, agent: FakeAgent, session_id: str, opening: IncomingRequest) -> None:
        self.id, self.opening = session_id, opening
        self.script, self.forced = agent.script, agent.forced
        self.mode, self.model = agent.script.mode, agent.script.models[0]
        self.chosen: dict[tuple[str, str], str] = {}  # by model and option id
        self.calls: list[str] = []  # the prompts and cancels read so far
        self.notes: Json = {}  # what a script carries from one turn to the next
        self.turns_begun = 0
        self.open_turns: list[FakeTurn] = []
        self.lock = threading.Lock()  # guards `open_turns` and their interjections
        self.history = FakeHistory(session_id, enabled=agent.script.remembers)
        self._last_thread: threading.Thread | None = None
        if opening.method == "session/new":
            self.history.begin()

    def update(self, update: Json) -> None:
        wire.notify("session/update", {"sessionId": self.id, "update": update})

    def list_commands(self) -> None:
        if (commands := self.script.commands) is not None:
            kind = "available_commands_update"
            self.update({"sessionUpdate": kind, "availableCommands": commands})

    def options(self) -> list[Json]:
        return self.script.options(self)

    def choose(self, option_id: str, value: str) -> None:
        if option_id == "model":
            self.model = value
        else:
            self.chosen[self.model, option_id] = value

    def start(self, turn: FakeTurn) -> None:
        self.open(turn)
        self.after_earlier_turns(lambda: self.script.perform(turn))

    def after_earlier_turns(self, job: Callable[[], None]) -> None:
        earlier = self._last_thread

        def in_order() -> None:
            if earlier:
                earlier.join()
            job()

        self._last_thread = wire.spawn(in_order)

    def open(self, turn: FakeTurn) -> None:
        with self.lock:
            self.open_turns.append(turn)

    def close(self, turn: FakeTurn) -> None:
        with self.lock:
            self.open_turns.remove(turn)

    def cancel(self) -> None:
        with self.lock:
            for turn in self.open_turns:
                turn.cancelled.set()

    def interject(self, text: str) -> bool:
        """Hand `text` to the running turn, if there is one."""
        with self.lock:
            if self.open_turns:
                self.open_turns[0].interjections.append(text)
            return bool(self.open_turns)

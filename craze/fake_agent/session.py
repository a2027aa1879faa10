"""The fake agent's sessions and turns, which are what a script acts on."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Iterable
from itertools import islice

from craze.fake_agent import updates, variables, wire
from craze.fake_agent.history import FakeHistory
from craze.fake_agent.wire import ErrorReply, IncomingRequest, Json


class FakeSession:
    """One session: its settings, and its turns, which are played one after another."""

    def __init__(
        self,
        session_id: str,
        opened_by: IncomingRequest,
        *,
        forced: bool,
        mode: str,
        models: tuple[str, ...],
        options: Callable[[FakeSession], list[Json]],
        commands: list[Json] | None,
        remembers: bool,
        find_play: Callable[[str], Play | None],
    ) -> None:
        self.id, self.opened_by, self.forced = session_id, opened_by, forced
        self.mode, self.models, self.model = mode, models, models[0]
        self._options, self._commands = options, commands
        self.find_play = find_play  # Looks up another script's turn, for the verb `run`.
        self.chosen: dict[tuple[str, str], str] = {}  # Option values, by model and option id.
        self.calls: list[str] = []  # The prompts and cancels read so far.
        self.notes: Json = {}  # What a script carries from one turn to the next.
        self.turns_begun = 0
        self.open_turns: list[FakeTurn] = []
        self.lock = threading.Lock()  # Guards `open_turns` and their interjections.
        self.history = FakeHistory(session_id, enabled=remembers)
        self._last_thread: threading.Thread | None = None
        if opened_by.method == "session/new":
            self.history.begin()

    def update(self, update: Json) -> None:
        wire.notify("session/update", {"sessionId": self.id, "update": update})

    def list_commands(self) -> None:
        if (commands := self._commands) is not None:
            kind = "available_commands_update"
            self.update({"sessionUpdate": kind, "availableCommands": commands})

    def options(self) -> list[Json]:
        return self._options(self)

    def choose(self, option_id: str, value: str) -> None:
        if option_id == "model":
            self.model = value
        else:
            self.chosen[self.model, option_id] = value

    def after_earlier_turns(self, job: Callable[[], None]) -> None:
        """Run `job` in a thread, once every job that was queued before it has ended."""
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


class Cancelled(Exception):
    """Unwinds a script from wherever it was waiting."""


class FakeTurn:
    """One prompt and its reply, with the methods that scripts use to act the turn out."""

    def __init__(self, session: FakeSession, request: IncomingRequest) -> None:
        self.session, self.request = session, request
        self.blocks: list[Json] = request.params["prompt"]
        self.texts: list[str] = [b["text"] for b in self.blocks if b["type"] == "text"]
        self.prompt = "\n".join(self.texts)
        self.cancelled = threading.Event()
        self.interjections: list[str] = []
        self.result: Json = {"stopReason": "end_turn"}
        self._refusal: ErrorReply | None = None
        self._after_reply: list[Callable[[], object]] = []
        session.turns_begun += 1
        session.calls.append(f"prompt {self.prompt[:80]}")
        self.number = session.turns_begun

    def play(self, script: Play) -> None:
        """Run `script`, and note how it ended. `reply` then answers the prompt."""
        self.session.history.keep(updates.user(self.prompt))
        try:
            script(self)
        except Cancelled:
            self.cancelled.set()
        except ErrorReply as refusal:
            self._refusal = refusal
        except Exception as error:  # A malformed answer, say, must fail the turn and not hang it.
            self._refusal = ErrorReply(wire.INTERNAL_ERROR, f"the script failed: {error!r}")
        self.session.close(self)
        if self.cancelled.is_set():
            self.result["stopReason"] = "cancelled"

    def reply(self) -> None:
        if self._refusal:
            self.request.refuse(self._refusal)
        else:
            self.request.reply(self.result)
        for job in self._after_reply:
            wire.spawn(job)

    @property
    def failed(self) -> bool:
        return self._refusal is not None

    def update(self, *updates: Json) -> None:
        for update in updates:
            self.session.history.keep(update)
            self.session.update(update)

    def say(self, *chunks: str) -> None:
        self.update(*map(updates.message, chunks))

    def think(self, *chunks: str) -> None:
        self.update(*map(updates.thought, chunks))

    def stream(self, chunks: Iterable[tuple[str, str]], batch: int = 256) -> None:
        """Send (kind, text) chunks as fast as the pipe takes them. The history omits them."""
        head = (
            '{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":'
            f'{json.dumps(self.session.id)},"update":{{"sessionUpdate":"'
        )
        middle, tail = '","content":{"type":"text","text":', "}}}}\n"
        quote = json.encoder.encode_basestring_ascii
        lines = (f"{head}{kind}{middle}{quote(text)}{tail}" for kind, text in chunks)
        while data := "".join(islice(lines, batch)):
            self.stop_if_cancelled()
            wire.write(data.encode())

    def report(self, subject: str, answer: Json) -> None:
        """Say what the client answered, so that a test can read it in the reply."""
        self.say(f"{subject}: {json.dumps(answer, sort_keys=True, ensure_ascii=False)}")

    def unique_id(self, thing: str) -> str:
        """An id that no other turn of this session has, even in another process."""
        return f"{thing}-{self.session.history.earlier_turns + self.number}"

    def pause(self, seconds: float | None) -> None:
        self.cancelled.wait(seconds)
        self.stop_if_cancelled()

    def wait_for_cancel(self) -> None:
        self.pause(None)

    def step(self, seconds: float) -> None:
        """Pause for `seconds`, or as `CRAZE_FAKE_STEP` or `CRAZE_FAKE_GATE` says."""
        variables.step(seconds, self.number, self.cancelled)
        self.stop_if_cancelled()

    def stop_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled

    def afterwards(self, seconds: float, job: Callable[[], object]) -> None:
        """Do `job` one step after the prompt's reply."""

        def late() -> None:
            variables.step(seconds, self.number)
            job()

        self._after_reply.append(late)

    def take_interjections(self) -> list[str]:
        with self.session.lock:
            taken, self.interjections = self.interjections, []
        return taken


Play = Callable[[FakeTurn], object]
"""A function that acts out one turn."""

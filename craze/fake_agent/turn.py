"""One turn of the fake agent, and the few moves that scripts are written in."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Iterable
from itertools import islice

from craze.fake_agent import gates, updates, wire
from craze.fake_agent.session import FakeSession
from craze.fake_agent.wire import ErrorReply, IncomingRequest, Json


class Cancelled(Exception):
    """Unwinds a script from wherever it was waiting."""


class FakeTurn:
    def __init__(self, session: FakeSession, request: IncomingRequest) -> None:
        self.session, self.request = session, request
        self.blocks: list[Json] = request.params["prompt"]
        self.texts: list[str] = [b["text"] for b in self.blocks if b["type"] == "text"]
        self.prompt = "\n".join(self.texts)
        self.cancelled = threading.Event()
        self.interjections: list[str] = []
        self.result: Json = {"stopReason": "end_turn"}
        self._refusal: ErrorReply | None = None
        self._afterwards: list[Callable[[], object]] = []
        session.turns_begun += 1
        session.calls.append(f"prompt {self.prompt[:80]}")
        self.number = session.turns_begun

    def play(self, script: Callable[[FakeTurn], object]) -> None:
        self.session.history.keep(updates.user(self.prompt))
        try:
            script(self)
        except Cancelled:
            self.cancelled.set()
        except ErrorReply as refusal:
            self._refusal = refusal
        except Exception as error:  # Such as a malformed answer: fail the turn, don't hang it.
            self._refusal = ErrorReply(wire.INTERNAL_ERROR, f"the script failed: {error!r}")
        self.session.close(self)
        if self.cancelled.is_set():
            self.result["stopReason"] = "cancelled"

    def reply(self) -> None:
        if self._refusal:
            self.request.refuse(self._refusal)
        else:
            self.request.reply(self.result)
        for job in self._afterwards:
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
        """Send (kind, text) chunks as fast as the pipe takes them. No load replays them."""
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

    def name(self, thing: str) -> str:
        """An id that no other turn of this session has, even in another process."""
        return f"{thing}-{self.session.history.earlier_turns + self.number}"

    def pause(self, seconds: float | None) -> None:
        self.cancelled.wait(seconds)
        self.stop_if_cancelled()

    def wait_for_cancel(self) -> None:
        self.pause(None)

    def step(self, seconds: float) -> None:
        """A pause that a test can set or hold."""
        gates.step(seconds, self.number, self.cancelled)
        self.stop_if_cancelled()

    def stop_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled

    def afterwards(self, seconds: float, job: Callable[[], object]) -> None:
        """Do `job` one step after the prompt's reply."""

        def late() -> None:
            gates.step(seconds, self.number)
            job()

        self._afterwards.append(late)

    def take_interjections(self) -> list[str]:
        with self.session.lock:
            taken, self.interjections = self.interjections, []
        return taken

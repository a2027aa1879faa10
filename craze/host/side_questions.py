"""A connection's side questions (`aside` on the wire), whose answers stream to it alone."""

import itertools
from dataclasses import field

import trio

from actors import Latest, Ref, open_tasks
from craze.server.write_queue import WriteQueue, notification_line
from craze.session.messages import AskSideQuestion, SessionMessage
from protocol.control.errors import Refusal
from protocol.control.notifications import AsideChunk
from protocol.control.queries import AsideAnswer, AskAside
from protocol.frozen import frozen
from protocol.text import KIB, MIB, head

CHUNK_BYTES = 4 * KIB
FLUSH_SECONDS = 0.05
UNSENT_BYTES = MIB
WITHDRAW_SECONDS = 5


class _AnswerStream:
    """Sends a growing answer in chunks. A stalled client gets no more chunks, only the reply."""

    def __init__(self, aside_id: str, write_queue: WriteQueue) -> None:
        self._aside_id, self._write_queue = aside_id, write_queue
        self.answer_so_far = Latest("")
        self._flushed = 0
        self._seqs = itertools.count(1)
        self._abandoned = False

    def flush(self) -> None:
        text = self.answer_so_far.value[self._flushed :]
        self._flushed += len(text)
        while text and not self._abandoned:
            chunk = head(text, CHUNK_BYTES)
            text = text[len(chunk) :]
            self._write_queue.put_now(
                notification_line(AsideChunk(self._aside_id, next(self._seqs), chunk))
            )
            self._abandoned = self._write_queue.backlog > UNSENT_BYTES

    async def flush_regularly(self) -> None:
        while True:
            await self._wait_for_unflushed(1)
            with trio.move_on_after(FLUSH_SECONDS):
                await self._wait_for_unflushed(CHUNK_BYTES)
            self.flush()

    async def _wait_for_unflushed(self, count: int) -> None:
        await self.answer_so_far.wait_for(lambda text: len(text) >= self._flushed + count)


@frozen
class _OpenQuestion:
    withdrawn: trio.Event = field(default_factory=trio.Event)
    replied: trio.Event = field(default_factory=trio.Event)


class SideQuestions:
    def __init__(self, session: Ref[SessionMessage], write_queue: WriteQueue) -> None:
        self._session, self._write_queue = session, write_queue
        self._open: dict[str, _OpenQuestion] = {}

    def reserve(self, aside_id: str) -> None:
        """Reserve the id as the line is read, so that a cancel sent right behind it finds it."""
        if aside_id in self._open:
            raise Refusal("bad_request", f"side question {aside_id} is still open")
        self._open[aside_id] = _OpenQuestion()

    async def ask(self, call: AskAside) -> AsideAnswer:
        stream = _AnswerStream(call.aside_id, self._write_queue)
        async with open_tasks() as tasks:
            tasks.start_soon(stream.flush_regularly)
            answer = await self._session.ask(
                AskSideQuestion, call, stream.answer_so_far, self._open[call.aside_id].withdrawn
            )
        stream.flush()
        return answer

    def release(self, aside_id: str) -> None:
        """Free the id once the reply is queued. If the connection is gone, this stops the agent."""
        aside = self._open.pop(aside_id)
        aside.withdrawn.set()
        aside.replied.set()

    async def withdraw(self, aside_id: str) -> None:
        """Cancel a question, and wait so that its reply precedes the reply to the cancel."""
        if aside := self._open.get(aside_id):
            aside.withdrawn.set()
            with trio.move_on_after(WITHDRAW_SECONDS):
                await aside.replied.wait()

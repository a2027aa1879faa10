"""`ReportBatch`: where an agent's reports gather until they go up to the session together."""

from typing import NoReturn

import trio

from actors import acquire
from craze.agents.interface import AgentReport, Diagnostic, Reporter
from protocol.control.events import Notice, NoticeEvent, TextEvent, ThoughtEvent
from protocol.text import KIB, truncate_bytes

_MOST_CHARS_IN_AN_EVENT = 512 * KIB  # Even as six-byte escapes they fit in one event.
_LOG_BUDGET = 1024 * KIB
_LOG_LINE_BYTES = 4 * KIB
_COST_OF_A_LINE = 100
_LARGE_BATCH = 256


class ReportBatch:
    """Collects reports in order. Only `flush` waits, so a handler or clean-up code can add too.

    An ACP agent's reader flushes after each read, which leaves a flood in the agent's pipe. The
    native agent has many tasks: it runs `flush_as_added`, and each busy task calls `wait_for_room`.
    """

    def __init__(self, report: Reporter) -> None:
        self._report = report
        self._batch: list[AgentReport] = []
        self._run: tuple[type[TextEvent | ThoughtEvent], str] = (TextEvent, "")
        self._chunks: list[str] = []
        self._log_budget = _LOG_BUDGET
        self._added = trio.Event()
        self._flushing = trio.Semaphore(1)

    def add(self, *reports: AgentReport) -> None:
        self._close_run()
        self._batch += reports
        self._added.set()

    def stream(self, kind: type[TextEvent | ThoughtEvent], text: str, agent: str = "") -> None:
        """Add a chunk of text. Adjacent chunks of one kind and agent become one event."""
        if (kind, agent) != self._run:
            self._close_run()
            self._run = (kind, agent)
        self._chunks.append(text)
        self._added.set()

    def notice(self, kind: str, text: str) -> None:
        self.add(NoticeEvent(Notice(truncate_bytes(text, _LOG_LINE_BYTES), kind)))

    def log(self, kind: str, line: str) -> None:
        """Add a diagnostic that the agent could cause without end. Past 1 MiB they are dropped."""
        if self._log_budget < 0:
            return
        line = truncate_bytes(line, _LOG_LINE_BYTES)
        self._log_budget -= len(line) + _COST_OF_A_LINE
        self.add(Diagnostic(kind, line, {"text": line}))
        if self._log_budget < 0:
            line = "the agent has logged 1 MiB; the rest is dropped"
            self.add(Diagnostic("agent_stderr_dropped", line))

    async def flush(self) -> None:
        """Return once the session has all that was added. This waits while the session is behind.

        Flushes take turns, so that one which is cancelled cannot be overtaken by a later one.
        """
        await acquire(self._flushing)
        self._close_run()
        batch, self._batch = self._batch, []
        try:
            if batch:
                await self._report(batch)
            else:
                await trio.lowlevel.checkpoint()
        except trio.Cancelled:
            self._batch[:0] = batch  # It was not handed over, so it goes with the next one.
            raise
        finally:
            self._flushing.release()

    async def wait_for_room(self) -> None:
        """Flush if the batch has grown large, which slows a task that adds without end."""
        if len(self._batch) + len(self._chunks) >= _LARGE_BATCH:
            await self.flush()
        else:
            await trio.lowlevel.checkpoint()

    async def flush_as_added(self) -> NoReturn:
        while True:
            await self._added.wait()
            self._added = trio.Event()
            await self.flush()

    def _close_run(self) -> None:
        """Turn the chunks collected by `stream` into events."""
        if not self._chunks:
            return
        (kind, agent), text, step = self._run, "".join(self._chunks), _MOST_CHARS_IN_AN_EVENT
        self._chunks.clear()
        for start in range(0, len(text), step):
            self._batch.append(kind(text[start : start + step], agent=agent))

"""Where an agent's reports gather until they go up as one batch."""

import trio

from craze.agents.interface import Diagnostic, Report, Reporter
from protocol.control.events import Notice, NoticeEvent, TextEvent, ThoughtEvent
from protocol.text import KIB, truncate_bytes

_MOST_CHARS_IN_AN_EVENT = 512 * KIB  # Even as six-byte escapes they fit in one event.
_LOG_BUDGET = 1024 * KIB
_LOG_LINE_BYTES = 4 * KIB
_COST_OF_A_LINE = 100


class ReportBatch:
    """Adding never waits, so what one read causes is decided in one go, in wire order."""

    def __init__(self, report: Reporter) -> None:
        self._report = report
        self._batch: list[Report] = []
        self._run: tuple[type[TextEvent | ThoughtEvent], str] = (TextEvent, "")
        self._chunks: list[str] = []
        self._log_budget = _LOG_BUDGET

    def add(self, *reports: Report) -> None:
        self._close_run()
        self._batch += reports

    def stream(self, kind: type[TextEvent | ThoughtEvent], text: str, agent: str = "") -> None:
        """Adjacent chunks of one batch become one event."""
        if (kind, agent) != self._run:
            self._close_run()
            self._run = (kind, agent)
        self._chunks.append(text)

    def notice(self, kind: str, text: str) -> None:
        self.add(NoticeEvent(Notice(truncate_bytes(text, _LOG_LINE_BYTES), kind)))

    def log(self, kind: str, line: str) -> None:
        """A diagnostic that the agent can cause without end. Past a budget they are dropped."""
        if self._log_budget < 0:
            return
        line = truncate_bytes(line, _LOG_LINE_BYTES)
        self._log_budget -= len(line) + _COST_OF_A_LINE
        self.add(Diagnostic(kind, line, {"text": line}))
        if self._log_budget < 0:
            line = "the agent has logged 1 MiB; the rest is dropped"
            self.add(Diagnostic("agent_stderr_dropped", line))

    async def flush(self) -> None:
        """Waits while the session is behind, which holds back whoever feeds this."""
        self._close_run()
        batch, self._batch = self._batch, []
        try:
            if batch:
                await self._report(batch)
        except trio.Cancelled:
            self._batch[:0] = batch  # It was not handed over, so it goes with the next one.
            raise

    def _close_run(self) -> None:
        if self._chunks:
            (kind, agent), text, step = self._run, "".join(self._chunks), _MOST_CHARS_IN_AN_EVENT
            self._batch += (
                kind(text[n : n + step], agent=agent) for n in range(0, len(text), step)
            )
            self._chunks.clear()

"""Removes the known keys from an agent's reports, before the session sees them."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import TypeAlias

from craze.agents.interface import AgentReady, AgentReport, BackgroundWork, Diagnostic, TurnEnded
from craze.system.redaction import RedactedStream, Redactor
from protocol.control.events import DoneEvent, MetaEvent, SubagentEvent, TextEvent, ThoughtEvent

_Chunk: TypeAlias = TextEvent | ThoughtEvent


class RedactedReports:
    """A key can be split over chunks, so the end of a chunk is held back if it may begin one.

    The agent and each of its sub-agents have a stream of their own. A stream ends, and releases
    what it held back, just before anything else appears in the same transcript.
    """

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._streams: dict[str, tuple[_Chunk, RedactedStream]] = {}

    def copy(self) -> "RedactedReports":
        other = RedactedReports(self._redactor)
        for agent, (first, stream) in self._streams.items():
            other._streams[agent] = first, copy(stream)
        return other

    def feed(self, reports: Sequence[AgentReport]) -> Sequence[AgentReport]:
        if not self._redactor.forms:
            return reports
        redacted: list[AgentReport] = []
        for report in reports:
            if isinstance(report, _Chunk):
                redacted += self._stream(report)
            else:
                redacted += [*self._end_streams_before(report), self._redactor.within(report)]
        return redacted

    def flush(self) -> list[AgentReport]:
        return [rest for agent in list(self._streams) for rest in self._end_stream(agent)]

    def _stream(self, chunk: _Chunk) -> list[AgentReport]:
        ready: list[AgentReport] = []
        current = self._streams.get(chunk.agent)
        if current is None or type(current[0]) is not type(chunk):
            ready += self._end_stream(chunk.agent)
            current = self._streams[chunk.agent] = chunk, RedactedStream(self._redactor)
        if text := current[1].feed(chunk.text):
            ready.append(chunk if text == chunk.text else replace(chunk, text=text))
        return ready

    def _end_streams_before(self, report: AgentReport) -> list[AgentReport]:
        match report:
            case MetaEvent() | Diagnostic() | BackgroundWork():
                return []
            case TurnEnded() | DoneEvent(agent="") | AgentReady():
                return self.flush()
            case SubagentEvent(subagent, change):
                ended = {"spawned": report.agent, "finished": subagent.id}.get(change)
                return [] if ended is None else self._end_stream(ended)
        return self._end_stream(getattr(report, "agent", ""))

    def _end_stream(self, agent: str) -> list[AgentReport]:
        if agent not in self._streams:
            return []
        first, stream = self._streams.pop(agent)
        return [replace(first, text=rest)] if (rest := stream.flush()) else []

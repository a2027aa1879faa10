"""What a loaded session shows of its earlier runs.

The events are added newest first, so that reading can stop once a model would retain no more.
What would only be overwritten or cut is not kept, which bounds the memory too.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeVar

from protocol.control import events as ev
from protocol.control.snapshot import Entry
from protocol.control.tools import RUNNING_STATUSES, Tool
from protocol.text import size, tail
from protocol.times import Time
from protocol.transcript.retention import STANDARD, Bounds, Retention, weigh

T = TypeVar("T")
_LONGEST_CHARACTER = 4


class Redact(Protocol):
    """Removes keys from a value. An old journal can hold some."""

    def __call__(self, value: T, /) -> T: ...


@dataclass(eq=False)
class _Chunks:
    """One run of streamed text."""

    first: ev.TextEvent | ev.ThoughtEvent
    end: Time
    texts: list[str] = field(default_factory=list)
    """Newest first."""
    size: int = 0

    def events(self, redact: Redact) -> Iterator[ev.Event]:
        whole = redact(replace(self.first, text="".join(reversed(self.texts))))
        yield replace(whole, text=whole.text[:1])
        yield replace(whole, text=whole.text[1:], at=self.end)


@dataclass(eq=False)
class _Tally:
    """An estimate of how much one transcript holds so far."""

    entries: int = 0
    weight: int = 0
    chunks: _Chunks | None = None

    def is_past(self, bounds: Bounds) -> bool:
        return self.entries > bounds.entries or self.weight > bounds.weight


class History:
    def __init__(self, retention: Retention = STANDARD) -> None:
        self._retention = retention
        self._kept: list[ev.Event | _Chunks] = []
        self._tallies = defaultdict[str, _Tally](_Tally, {"": _Tally()})
        self._tools: set[tuple[str, str]] = set()
        self._subagents: set[str] = set()
        self._endings: list[ev.Event] = []

    @property
    def is_full(self) -> bool:
        return self._tallies[""].is_past(self._retention.main)

    @property
    def trimmed(self) -> list[str]:
        """The sub-agents, and `""` for the main transcript, that had more than was kept."""
        return [name for name, tally in self._tallies.items() if tally.is_past(self._bounds(name))]

    def events(self, redact: Redact) -> Iterator[ev.Event]:
        """The kept events, oldest first, then an end for each sub-agent that was left running."""
        for kept in reversed(self._kept):
            yield from kept.events(redact) if isinstance(kept, _Chunks) else (redact(kept),)
        yield from map(redact, self._endings)

    def add_earlier(self, event: ev.Event, run: str) -> None:
        """Add the event that came before the last one added. `run` names the run that it is of."""
        owner = event.subagent.id if isinstance(event, ev.SubagentEvent) else event.agent
        if owner not in self._tallies and len(self._tallies) > self._retention.finished_agents:
            return
        tally = self._tallies[owner]
        if isinstance(event, ev.SubagentEvent):
            self._add_subagent(event, run)
        elif tally.is_past(self._bounds(owner)) or not _outlasts_its_run(event):
            pass
        elif isinstance(event, ev.TextEvent | ev.ThoughtEvent):
            self._add_chunk(event, tally)
        elif isinstance(event, ev.ToolEvent):
            self._add_tool(event, tally, run)
        else:
            text = _text_of_entry(event)
            self._keep(event, tally, entries=1 if text else 0, weight=size(text))

    def _bounds(self, owner: str) -> Bounds:
        return self._retention.child if owner else self._retention.main

    def _keep(self, event: ev.Event, tally: _Tally, *, entries: int = 0, weight: int = 0) -> None:
        self._kept.append(event)
        tally.entries += entries
        tally.weight += weight
        tally.chunks = None

    def _add_chunk(self, event: ev.TextEvent | ev.ThoughtEvent, tally: _Tally) -> None:
        if tally.chunks is None or type(tally.chunks.first) is not type(event):
            tally.chunks = _Chunks(event, event.at)
            self._kept.append(tally.chunks)
            tally.entries += 1
        chunks, limit = tally.chunks, self._bounds(event.agent).run
        chunks.first = replace(event, text="")
        # A little past the limit is kept, so that the fold marks the cut.
        if (room := limit - chunks.size) >= 0:
            chunks.texts.append(text := tail(event.text, room + _LONGEST_CHARACTER))
            chunks.size += size(text)
            tally.weight += min(size(text), room)

    def _add_tool(self, event: ev.ToolEvent, tally: _Tally, run: str) -> None:
        """Keep a call's last state whole, and only the position and time of its earlier ones."""
        tool, name = event.tool, _unique_id(run, event.tool.id)
        if tool.id and (event.agent, name) in self._tools:
            mark = Tool(name, title=tool.title, tool_name=tool.tool_name, at=tool.at)
            last = self._kept[-1]
            if isinstance(last, ev.ToolEvent) and (last.agent, last.tool.id) == (event.agent, name):
                self._kept.pop()
                mark = replace(last.tool, at=tool.at)
            self._keep(ev.ToolEvent(mark, at=event.at, agent=event.agent), tally)
            return
        self._tools.add((event.agent, name))
        status = "cancelled" if tool.status in RUNNING_STATUSES else tool.status
        tool = replace(tool, id=name, status=status)
        self._keep(replace(event, tool=tool), tally, entries=1, weight=weigh(Entry("", tool=tool)))

    def _add_subagent(self, event: ev.SubagentEvent, run: str) -> None:
        """Keep only a sub-agent's last event, since each has its whole state."""
        row = replace(event.subagent, tool_call_id=_unique_id(run, event.subagent.tool_call_id))
        if row.id in self._subagents:
            return
        self._subagents.add(row.id)
        self._kept.append(replace(event, subagent=row))
        if event.subagent_change != "finished":
            row = replace(row, status="cancelled", ended_at=event.at)
            self._endings.append(ev.SubagentEvent(row, "finished", at=event.at))


def _unique_id(run: str, tool_id: str) -> str:
    """The call's id, made unique across runs, since an agent may use an id again."""
    return tool_id and f"{run}/{tool_id}"


def _outlasts_its_run(event: ev.Event) -> bool:
    match event:
        case ev.MetaEvent(state):
            return bool(state and (state.detail or state.index_err))
        case ev.NoticeEvent(notice):
            return notice.kind != "history"  # It says what that run could not show.
    return not isinstance(event, ev.QueueEvent | ev.ReplayEvent | ev.UnknownEvent)


def _text_of_entry(event: ev.Event) -> str:
    match event:
        case ev.TurnEvent(ev.Turn(text=text)) | ev.NoticeEvent(ev.Notice(text=text)):
            return text
        case ev.UserEvent(text):
            return text
    return ""

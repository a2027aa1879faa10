"""Tracking, from a session's events, when its tool calls ran and which paths they named."""

import math
import os
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from craze.workspace.checkpoints.changes import path_on_disk, path_text
from craze.workspace.repository import real_path
from protocol.control import events
from protocol.control.tools import MOST_LOCATIONS, RUNNING_STATUSES, Tool
from protocol.frozen import frozen

_READ_ONLY_KINDS = ("read", "search", "fetch", "switch_mode", "think")
_EDIT_KINDS = ("edit", "delete", "move")
WORD_SEPARATORS = re.compile(r"""[\s"'`;&|<>()=,:\\]+""")
_SEARCHED_CHARS, _MOST_WORDS = 2000, 50


@frozen(kw_only=True)
class CallSpan:
    """A span of time in which a tool call could write.

    Waiting for a person splits a call in two.
    """

    number: int
    start: float
    end: float | None = None
    paths: tuple[str, ...] = ()
    """The files that it edits, relative to the checkout's root or else absolute."""
    command: str | None = None
    """The text of a call that could write any file, such as a shell command. Otherwise None."""
    is_doubtful: bool = False
    """The call may have done nothing in this span: it was only pending, or in the background."""

    @property
    def until(self) -> float:
        return math.inf if self.end is None else self.end


@dataclass
class _Running:
    tool: Tool
    call: CallSpan | None = None
    """None while a person is being asked."""


class CallTracker:
    """Turns a session's events into `CallSpan`s, and passes new or changed ones to `on_call`."""

    def __init__(
        self, root: Path, workspace: Path, on_call: Callable[[CallSpan], None], delay: float | None
    ) -> None:
        """`delay` is how late the agent reports a call. None if it is not known to report any."""
        self._delay = delay or 0
        self._root, self._workspace, self._on_call = root, workspace, on_call
        self.calls: dict[int, CallSpan] = {}
        self.are_reported = delay is not None
        self.written: set[str] = set()
        """The paths of the edits that were completed."""
        self._running: dict[tuple[str, str], _Running] = {}
        self._jobs: dict[str, CallSpan] = {}
        self._asking: dict[str, str] = {}
        """The agent or sub-agent behind each open ask."""
        self._seen: set[tuple[str, float]] = set()
        self._made: set[tuple[str, float]] = set()
        self._subagents_report = False
        self._count, self._last_agent, self._last_report_at = 0, "", time.time()

    @property
    def earlier_writes(self) -> set[tuple[str, float]]:
        """The path and ctime of each file as a call found it, except ctimes from our own edits."""
        return self._seen - self._made

    def on_event(self, event: events.Event) -> None:
        if event.replayed:
            return
        match event:
            case events.ToolEvent(tool):
                self._on_tool(event.agent, tool)
            case events.SubagentEvent(row) if row.background:
                self._on_background_job(row.id, is_running=row.status == "running")
            case events.PermissionEvent(ask) | events.QuestionEvent(ask) | events.PlanEvent(ask):
                self._asking[ask.id] = self._last_agent
                self._follow_asks()
            case events.AskEndEvent(ended) if ended.id in self._asking:
                del self._asking[ended.id]
                self._follow_asks()

    def start_turn(self) -> None:
        self._last_report_at = time.time()
        for call in self.calls.values():
            self._on_call(call)

    def end_turn(self) -> None:
        """Forget the turn's calls, except those that go on in the background."""
        self._running = {key: each for key, each in self._running.items() if key[0]}
        going_on = (*(each.call for each in self._running.values()), *self._jobs.values())
        self.calls = {call.number: call for call in going_on if call}
        self.written, self._seen, self._made = set(), set(), set()

    def _on_tool(self, agent: str, tool: Tool) -> None:
        now, is_over = time.time(), tool.status not in RUNNING_STATUSES
        self.are_reported, self._last_agent = True, agent
        self._subagents_report |= bool(agent)
        paths = self._paths_of(tool)
        self._note_times(paths, is_result=tool.kind in _EDIT_KINDS and tool.status == "completed")
        if (running := self._running.get((agent, tool.id))) is None:
            running = self._running[agent, tool.id] = _Running(tool)
            if is_over:  # It is reported after its end, so it ran at some time since the last call.
                running.call = self._begin(self._last_report_at, is_doubtful=True)
            elif agent not in self._asking.values():
                running.call = self._begin(now - self._delay)
        elif running.call and (running.tool.status, tool.status) == ("pending", "in_progress"):
            self._put(replace(running.call, end=now, is_doubtful=True))
            running.call = self._begin(now)
        running.tool = tool
        if is_over:
            del self._running[agent, tool.id]
            self._last_report_at = now
            running.call = running.call or self._begin(now)
        if running.call:
            described = self._described(running.call, tool, paths)
            running.call = self._put(replace(described, end=now if is_over else None))

    def _on_background_job(self, job: str, *, is_running: bool) -> None:
        if is_running and job not in self._jobs:
            call = self._begin(time.time(), is_doubtful=True)
            self._jobs[job] = self._put(replace(call, command=""))
        elif not is_running and job in self._jobs:
            self._put(replace(self._jobs.pop(job), end=time.time()))

    def _follow_asks(self) -> None:
        """Pause the calls that wait for a person, and resume those that no longer do.

        People edit files while an ask is open, and the waiting call cannot have made those changes.
        """
        now = time.time()
        for (agent, _), running in self._running.items():
            waits = agent in self._asking.values()
            if waits and running.call:
                # An edit that awaits permission has written nothing yet.
                self._put(replace(running.call, end=now, paths=()))
                running.call = None
            elif not waits and running.call is None:
                paths = self._paths_of(running.tool)
                self._note_times(paths, is_result=False)
                running.call = self._put(self._described(self._begin(now), running.tool, paths))

    def _begin(self, start: float, *, is_doubtful: bool = False) -> CallSpan:
        self._count += 1
        return CallSpan(number=self._count, start=start, is_doubtful=is_doubtful)

    def _put(self, call: CallSpan) -> CallSpan:
        """Store and publish `call`, unless it is unchanged or cannot write."""
        known = self.calls.get(call.number)
        if call != known and (known or call.paths or call.command is not None):
            if call.command and not (known and known.command == call.command):
                self._note_times(self._paths_in(call.command), is_result=False)
            self.calls[call.number] = call
            self._on_call(call)
        return call

    def _note_times(self, paths: tuple[str, ...], *, is_result: bool) -> None:
        self.written.update(paths if is_result else ())
        for path in paths:
            with suppress(OSError, ValueError):
                changed = path_on_disk(self._root, path).lstat().st_ctime
                (self._made if is_result else self._seen).add((path, changed))

    def _paths_of(self, tool: Tool) -> tuple[str, ...]:
        if tool.kind not in (*_EDIT_KINDS, "read"):
            return ()
        return self._resolved((*tool.locations, *(diff.path for diff in tool.diffs)))

    def _paths_in(self, command: str) -> tuple[str, ...]:
        """The files that a command's first words name. It may build on somebody else's edit."""
        words = WORD_SEPARATORS.split(command[:_SEARCHED_CHARS])[:_MOST_WORDS]
        return self._resolved(word for word in words if os.path.lexists(self._workspace / word))

    def _resolved(self, given: Iterable[str]) -> tuple[str, ...]:
        found = []
        for path in filter(None, dict.fromkeys(given)):
            with suppress(OSError, ValueError):
                whole = real_path(self._workspace / path)
                inside = whole.is_relative_to(self._root)
                found.append(whole.relative_to(self._root) if inside else whole)
        return tuple(dict.fromkeys(path_text(os.fsencode(path)) for path in found))

    def _described(self, call: CallSpan, tool: Tool, paths: tuple[str, ...]) -> CallSpan:
        """`call`, with the paths or the command that `tool` has reported so far.

        A call that runs a sub-agent could write anything, unless the sub-agent's own calls are
        reported.
        """
        is_edit, has_failed = tool.kind in _EDIT_KINDS, tool.status in ("failed", "cancelled")
        names_all = is_edit and tool.kind != "move" and 0 < len(paths) < MOST_LOCATIONS
        is_read_only = self._subagents_report if tool.task else tool.kind in _READ_ONLY_KINDS
        return replace(
            call,
            paths=paths if is_edit and not has_failed else (),
            command=None if names_all or is_read_only else f"{tool.title}\n{tool.raw_input}",
        )

"""Deciding who made a change: this session, somebody else, or there is no telling. No I/O.

Two snapshots show that a file changed during a turn, and the file system says when it last did. For
each session that was at work in the checkout, its tool calls at that time give weaker or stronger
`Evidence` that it made the change. The change is this session's if its evidence is the strongest,
and nobody else is known to have written the file during the turn as well.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from enum import IntEnum
from typing import Literal, TypeAlias

from craze.workspace.checkpoints.changes import FileChange
from craze.workspace.checkpoints.tool_calls import WORD_SEPARATORS, CallSpan
from protocol.frozen import frozen

Author: TypeAlias = Literal["own", "unsure", "other"]
TICK_SECONDS = 0.02
"""The times of files come from a clock that lags by up to this much."""
REPORT_SECONDS = 0.5
"""A tool call may have been running for this long before the agent reports it."""


class Evidence(IntEnum):
    """How strongly a turn's tool calls suggest that it wrote a file."""

    NONE = 0
    POSSIBLE = 1
    """A command may have been running."""
    RUNNING = 2
    """A command was running."""
    MENTIONED = 3
    """A command that has the file's name in it was running."""
    NAMED = 4
    """An edit of that very path was running."""


@frozen
class LastWrite:
    """The last change to a path."""

    change: FileChange
    at: float
    is_upper_bound: bool = False
    """`at` is only the latest possible time. A deletion, say, is dated by its folder."""
    links: tuple[str, ...] = ()
    """Other paths of the same file."""


@frozen
class TurnChanges:
    """The changes of a finished turn, as it published them."""

    own: Mapping[str, str] = field(default_factory=dict)
    """The state in which it left each path that it changed."""
    unsure: frozenset[str] = frozenset()
    """The paths that it may have changed."""


class TurnActivity:
    """The tool calls of one turn or rewind, indexed by path, and its changes once it has ended."""

    def __init__(self, calls: Iterable[CallSpan], outcome: TurnChanges | None = None) -> None:
        self.outcome, self._calls = outcome, [*calls]
        self._commands = [call for call in self._calls if call.command is not None]
        self._by_path: defaultdict[str, list[CallSpan]] = defaultdict(list)
        self._by_word: defaultdict[str, list[CallSpan]] = defaultdict(list)
        for call in self._calls:
            for path in call.paths:
                self._by_path[path].append(call)
            for word in _file_names_in(call.command or ""):
                self._by_word[word].append(call)

    def edits_of(self, write: LastWrite) -> list[CallSpan]:
        """The calls that edit the written path, a folder above it, or a hard link to it."""
        paths = (*_with_folders(write.change.path), *write.links)
        return [call for path in paths for call in self._by_path.get(path, ())]

    def mentions_of(self, write: LastWrite) -> list[CallSpan]:
        """The commands that have the file's name in them.

        A folder's name counts only if the whole folder may have been moved or removed.
        """
        *folders, name = write.change.path.rstrip("/").split("/")
        if WORD_SEPARATORS.search(name):
            return [call for call in self._commands if name in (call.command or "")]
        words = (name, *folders) if write.is_upper_bound else (name,)
        return [call for word in words for call in self._by_word.get(word, ())]

    def evidence(self, write: LastWrite) -> tuple[Evidence, float]:
        """The evidence that this turn made `write`, and a time that breaks ties.

        The time is the start of the latest command that mentions the file, and otherwise 0.
        """

        def could_be(call: CallSpan, early: float) -> bool:
            return call.start - early <= write.at and (
                write.is_upper_bound or write.at <= call.until
            )

        if any(could_be(call, REPORT_SECONDS) for call in self.edits_of(write)):
            return Evidence.NAMED, 0
        if starts := [c.start for c in self.mentions_of(write) if could_be(c, REPORT_SECONDS)]:
            return Evidence.MENTIONED, max(starts)
        possible = [call for call in self._commands if could_be(call, REPORT_SECONDS)]
        is_running = any(not call.is_doubtful and could_be(call, TICK_SECONDS) for call in possible)
        if is_running and write.is_upper_bound:
            # If none of our calls covers the folder's time, somebody else wrote there last.
            is_running = any(c.start - TICK_SECONDS <= write.at <= c.until for c in self._calls)
        if is_running:
            return Evidence.RUNNING, 0
        return Evidence.POSSIBLE if possible else Evidence.NONE, 0

    def explains(self, path: str, at: float) -> bool:
        """Whether one of its calls may have written `path` at that time."""
        edits = self.edits_of(LastWrite(FileChange(path), at))
        return any(call.start - TICK_SECONDS <= at <= call.until for call in edits) or any(
            call.start - REPORT_SECONDS <= at <= call.until for call in self._commands
        )


def author_of(
    write: LastWrite, own: TurnActivity, other_turns: Sequence[TurnActivity], since: float
) -> Author:
    """Who made `write`. `other_turns` ran in the same checkout after our turn began, at `since`."""
    path, mine = write.change.path, own.evidence(write)
    theirs = max(
        (_evidence_for_other(other, write) for other in other_turns), default=(Evidence.NONE, 0)
    )
    if theirs > mine:
        return "unsure" if own.edits_of(write) else "other"
    if (
        mine[0] == Evidence.NONE
    ):  # The last write was not its own, but an earlier one may have been.
        return "unsure" if own.edits_of(write) or own.mentions_of(write) else "other"
    if mine[0] == Evidence.POSSIBLE or theirs == mine:
        return "unsure"
    for other in other_turns:
        if other.outcome is None or path in other.outcome.unsure:
            if any(call.until >= since for call in other.edits_of(write)):
                return "unsure"
        elif other.outcome.own.get(path, write.change.old) != write.change.old:
            return "unsure"
    return "own"


def whole_turn(start: float, end: float | None, prompt: str) -> CallSpan:
    """A stand-in for an agent that reports no calls: its prompt, run for the whole turn."""
    return CallSpan(number=0, start=start, end=end, command=prompt)


def _evidence_for_other(other: TurnActivity, write: LastWrite) -> tuple[Evidence, float]:
    path = write.change.path
    if other.outcome is None or path in other.outcome.unsure:
        return other.evidence(write)
    if other.outcome.own.get(path) == write.change.new:
        return Evidence.NAMED, math.inf
    return Evidence.NONE, 0


def _file_names_in(command: str) -> set[str]:
    """The last path component of each word, without a full stop that may end a sentence."""
    return {word.rstrip("/.").rpartition("/")[2] for word in WORD_SEPARATORS.split(command)}


def _with_folders(path: str) -> list[str]:
    return [path, *(path[:at] for at, each in enumerate(path) if each == "/")]

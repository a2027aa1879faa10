"""Whose a change is: this session's, somebody else's, or there is no telling. No I/O.

A checkpoint shows that a file changed during a turn, and the file system says when it last did.
Each session that was at work in the checkout then has a claim to it, as strong as its tool calls
make it. The change is this session's if its claim is the strongest and nobody else is known to
have written the file in that time too.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from enum import IntEnum
from typing import Literal, TypeAlias

from craze.workspace.checkpoints.changes import FileChange
from craze.workspace.checkpoints.tool_calls import CallSpan
from protocol.frozen import frozen

Author: TypeAlias = Literal["own", "unsure", "other"]
TICK_SECONDS = 0.02
"""The times of files come from a clock that lags by up to this much."""
REPORT_SECONDS = 0.5
"""A call may have been running for this long when craze hears of it."""
_SEPARATORS = re.compile(r"""[\s"'`;&|<>()=,:\\]+""")


class Evidence(IntEnum):
    NONE = 0
    POSSIBLE = 1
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
    """`at` is only the latest that it can have been, as for a deletion, which dates the folder."""
    links: tuple[str, ...] = ()
    """Other paths of the same file."""


@frozen
class TurnChanges:
    """What a finished turn's checkpoint says."""

    own: Mapping[str, str] = field(default_factory=dict)
    """The state that it left each path in."""
    unsure: frozenset[str] = frozenset()


class TurnActivity:
    """One session's turn, or its rewind, with its calls looked up by path."""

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
        paths = (*_with_folders(write.change.path), *write.links)
        return [call for path in paths for call in self._by_path.get(path, ())]

    def mentions_of(self, write: LastWrite) -> list[CallSpan]:
        """A folder's name counts only where the whole folder may have been moved or removed."""
        *folders, name = write.change.path.rstrip("/").split("/")
        if _SEPARATORS.search(name):
            return [call for call in self._commands if name in (call.command or "")]
        words = (name, *folders) if write.is_upper_bound else (name,)
        return [call for word in words for call in self._by_word.get(word, ())]

    def evidence(self, write: LastWrite) -> tuple[Evidence, float]:
        """Its claim, and for a mention, when that command began."""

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
        if is_running and write.is_upper_bound:  # Unless somebody else was the last in that folder.
            is_running = any(c.start - TICK_SECONDS <= write.at <= c.until for c in self._calls)
        return (
            Evidence.RUNNING if is_running else Evidence.POSSIBLE if possible else Evidence.NONE
        ), 0

    def explains(self, path: str, at: float) -> bool:
        """Whether one of its calls may have written `path` at that time."""
        edits = self.edits_of(LastWrite(FileChange(path), at))
        return any(call.start - TICK_SECONDS <= at <= call.until for call in edits) or any(
            call.start - REPORT_SECONDS <= at <= call.until for call in self._commands
        )


def author_of(
    write: LastWrite, own: TurnActivity, other_turns: Sequence[TurnActivity], since: float
) -> Author:
    """`other_turns` are the other sessions' turns in the checkout `since` this one began."""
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
        if other.outcome is None:
            if any(call.until >= since for call in other.edits_of(write)):
                return "unsure"
        elif other.outcome.own.get(path, write.change.old) != write.change.old:
            return "unsure"
    return "own"


def whole_turn(start: float, end: float | None, prompt: str) -> CallSpan:
    """An agent that reports no calls counts as running one command, its prompt, all the time."""
    return CallSpan(number=0, start=start, end=end, command=prompt)


def _evidence_for_other(other: TurnActivity, write: LastWrite) -> tuple[Evidence, float]:
    path = write.change.path
    if other.outcome is None or path in other.outcome.unsure:
        return other.evidence(write)
    if other.outcome.own.get(path) == write.change.new:
        return Evidence.NAMED, math.inf
    return Evidence.NONE, 0


def _file_names_in(command: str) -> set[str]:
    """The last part of each word, less the full stop that may end a sentence."""
    return {word.rstrip("/.").rpartition("/")[2] for word in _SEPARATORS.split(command)}


def _with_folders(path: str) -> list[str]:
    return [path, *(path[:at] for at, each in enumerate(path) if each == "/")]

"""What only this terminal keeps about a transcript: its own notes, folds and short file names."""

from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Literal, TypeAlias

from craze.tui.state.document import FIRST, EntryOrder, order_of
from protocol.control.snapshot import Entry
from protocol.control.tools import Tool
from protocol.transcript.model import SessionModel

Detail: TypeAlias = Literal["folded", "expanded", "whole"]
_KEPT = 500
_AFTER_AN_EVENTS_OWN = 1_000_000
"""Local entries are numbered from here, so they sort after those that the same event made."""


@dataclass
class LocalLog:
    """Notes, errors and `!` commands that appear in this terminal's transcript only."""

    entries: list[Entry] = field(default_factory=list)
    floor: EntryOrder = FIRST
    """The transcript is hidden before this entry."""
    _count: int = 0

    def add(self, entry: Entry, model: SessionModel) -> Entry:
        """Add `entry` at the current end of the transcript, and return it with its id."""
        self._count += 1
        entry = replace(entry, id=f"{model.seq}.{_AFTER_AN_EVENTS_OWN + self._count}")
        self.entries[:] = [*self.entries[1 - _KEPT :], entry]
        return entry

    def update(self, entry: Entry) -> None:
        self.entries[:] = [entry if each.id == entry.id else each for each in self.entries]

    def clear(self, model: SessionModel) -> None:
        """Hide the whole transcript, except a reply that is still streaming."""
        self.entries.clear()
        is_streaming = model.main.open_kind and model.main.entries
        after_all = (model.seq, _AFTER_AN_EVENTS_OWN)
        self.floor = order_of(model.main.entries[-1]) if is_streaming else after_all


@dataclass
class Folds:
    """Which entries are unfolded: a default for all, and the ids of those toggled one by one."""

    expanded: bool = False
    toggled: set[str] = field(default_factory=set)

    def detail(self, entry_id: str) -> Detail:
        if entry_id in self.toggled:
            return "folded" if self.expanded else "whole"
        return "expanded" if self.expanded else "folded"

    def toggle_all(self) -> None:
        self.expanded, self.toggled = not self.expanded, set()

    def toggle(self, entry_id: str) -> None:
        self.toggled ^= {entry_id}


@dataclass
class PathNames:
    """Shortens paths to their base names, adding the parent folder where two files share one."""

    _seen: dict[str, set[str]] = field(default_factory=dict)

    def learn(self, tool: Tool) -> None:
        for path in paths_of(tool):
            self._seen.setdefault(PurePosixPath(path).name, set()).add(path)

    def short(self, path: str) -> str:
        *parents, name = path.rstrip("/").split("/")
        return "/".join([*parents[-1:], name]) if len(self._seen.get(name, ())) > 1 else name


def paths_of(tool: Tool) -> list[str]:
    return list(dict.fromkeys(diff.path for diff in tool.diffs if diff.path) or tool.locations)

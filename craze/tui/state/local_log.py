"""What this terminal adds to a transcript, hides of it, and has unfolded in it."""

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


@dataclass
class LocalLog:
    entries: list[Entry] = field(default_factory=list)
    floor: EntryOrder = FIRST
    _count: int = 0

    def add(self, entry: Entry, model: SessionModel) -> Entry:
        """Place `entry` after all that the session has shown so far."""
        self._count += 1
        entry = replace(entry, id=f"{model.seq}.{_AFTER_AN_EVENTS_OWN + self._count}")
        self.entries[:] = [*self.entries[1 - _KEPT :], entry]
        return entry

    def update(self, entry: Entry) -> None:
        self.entries[:] = [entry if each.id == entry.id else each for each in self.entries]

    def clear(self, model: SessionModel) -> None:
        """Hide all but a reply that is still arriving."""
        self.entries.clear()
        is_streaming = model.main.open_kind and model.main.entries
        after_all = (model.seq, _AFTER_AN_EVENTS_OWN)
        self.floor = order_of(model.main.entries[-1]) if is_streaming else after_all


@dataclass
class Folds:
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
    """Files go by their base names, with the parent added where two share one."""

    _seen: dict[str, set[str]] = field(default_factory=dict)

    def learn(self, tool: Tool) -> None:
        for path in paths_of(tool):
            self._seen.setdefault(PurePosixPath(path).name, set()).add(path)

    def short(self, path: str) -> str:
        *parents, name = path.rstrip("/").split("/")
        return "/".join([*parents[-1:], name]) if len(self._seen.get(name, ())) > 1 else name


def paths_of(tool: Tool) -> list[str]:
    return list(dict.fromkeys(diff.path for diff in tool.diffs if diff.path) or tool.locations)

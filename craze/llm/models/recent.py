"""The models that sessions last switched to, and the effort used with each."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from craze.store.private_records import read_rebuildable, write_private
from protocol.codec import leftovers, member
from protocol.frozen import frozen

RECENT = "recent.json"
_KEPT = 10


@frozen(kw_only=True)
class RecentModel:
    SNAKE_CASE = True
    model: str
    provider: str
    wire_model: str
    effort: str = member("", always=True)
    at: str = ""
    rest: Mapping[str, object] = leftovers()


@frozen
class _RecentFile:
    recent: tuple[RecentModel, ...] = member((), always=True)
    rest: Mapping[str, object] = leftovers()


def read_recent(directory: Path) -> tuple[RecentModel, ...]:
    """The recent models, newest first."""
    return _read(directory).recent


def with_newest(recent: tuple[RecentModel, ...], newest: RecentModel) -> tuple[RecentModel, ...]:
    same = (newest.provider, newest.wire_model)
    return (newest, *(r for r in recent if (r.provider, r.wire_model) != same))[:_KEPT]


def add_recent(directory: Path, newest: RecentModel) -> None:
    """Save `newest` as the latest. The caller must hold the file's lock. Raises `NotSaved`."""
    saved = _read(directory)
    write_private(directory / RECENT, replace(saved, recent=with_newest(saved.recent, newest)))


def _read(directory: Path) -> _RecentFile:
    return read_rebuildable(_RecentFile, directory / RECENT) or _RecentFile()

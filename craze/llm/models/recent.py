"""The models that sessions last switched to, and the effort used with each."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from craze.llm.auth.json_files import read_document, write_document
from protocol.codec import leftovers, member
from protocol.frozen import frozen

RECENT = "recent.json"
_KEPT = 10


@frozen(kw_only=True)
class Recent:
    SNAKE_CASE = True
    model: str
    provider: str
    wire_model: str
    effort: str = member("", always=True)
    at: str = ""
    rest: Mapping[str, object] = leftovers()


@frozen
class _Memory:
    recent: tuple[Recent, ...] = member((), always=True)
    rest: Mapping[str, object] = leftovers()


def read_recent(directory: Path) -> tuple[Recent, ...]:
    """Newest first."""
    return _read(directory).recent


def with_newest(recent: tuple[Recent, ...], newest: Recent) -> tuple[Recent, ...]:
    same = (newest.provider, newest.wire_model)
    return (newest, *(r for r in recent if (r.provider, r.wire_model) != same))[:_KEPT]


def add_recent(directory: Path, newest: Recent) -> None:
    """The caller holds the file's lock. Raises `NotSaved`."""
    memory = _read(directory)
    write_document(directory / RECENT, replace(memory, recent=with_newest(memory.recent, newest)))


def _read(directory: Path) -> _Memory:
    return read_document(directory / RECENT, _Memory) or _Memory()

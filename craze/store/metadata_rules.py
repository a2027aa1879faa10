"""What people say of a session, and how sessions are related. No I/O."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from craze.errors import UsageError
from craze.system.terminal_text import clean_title
from protocol.frozen import frozen

LABEL_CHARS = 64
MAX_LABELS = 32


@frozen
class SessionMetadata:
    parent: str = ""
    labels: tuple[str, ...] = ()
    starred: bool = False
    summary: str = ""
    summary_expires: float = 0
    """Work that goes on past this Unix time outdates the summary."""
    deleted_at: str = ""


MetadataById: TypeAlias = Mapping[str, SessionMetadata]


def checked_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """Cleaned, and in the first spelling of each. Raises `UsageError`."""
    kept: dict[str, str] = {}
    for label in map(clean_title, labels):
        if not 1 <= len(label) <= LABEL_CHARS:
            raise UsageError(f"a label is 1 to {LABEL_CHARS} visible characters")
        kept.setdefault(label.casefold(), label)
    if len(kept) > MAX_LABELS:
        raise UsageError(f"a session has at most {MAX_LABELS} labels")
    return tuple(kept.values())


def relabelled(labels: Iterable[str], add: Iterable[str], remove: Iterable[str]) -> tuple[str, ...]:
    gone = {label.casefold() for label in checked_labels(remove)}
    return checked_labels([*(each for each in labels if each.casefold() not in gone), *add])


def has_labels(metadata: SessionMetadata, wanted: Iterable[str]) -> bool:
    return {each.casefold() for each in wanted} <= {each.casefold() for each in metadata.labels}


def ancestors(by_id: MetadataById, session_id: str) -> list[str]:
    """Its parent first. A loop, which only an edit by hand can make, is followed once."""
    line = {session_id: None}
    while (
        session_id := by_id.get(session_id, SessionMetadata()).parent
    ) and session_id not in line:
        line[session_id] = None
    return list(line)[1:]


def children_by_parent(by_id: MetadataById) -> dict[str, list[str]]:
    children: dict[str, list[str]] = {}
    for session_id, metadata in by_id.items():
        if metadata.parent:
            children.setdefault(metadata.parent, []).append(session_id)
    return children


def descendants(by_id: MetadataById, session_id: str) -> list[str]:
    return descendants_in(children_by_parent(by_id), session_id)


def descendants_in(children: Mapping[str, list[str]], session_id: str) -> list[str]:
    """Its descendants, a generation at a time. A session has one parent, so only it can recur."""
    found = [session_id]
    for each in found:
        found += [child for child in children.get(each, ()) if child != session_id]
    return found[1:]

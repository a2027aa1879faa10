"""A session's parent, labels, star and summary, and the tree that parents form. No I/O."""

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
    """A Unix time. The summary is out of date if the session works past it."""
    deleted_at: str = ""


MetadataById: TypeAlias = Mapping[str, SessionMetadata]


def checked_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """Clean the labels, and drop those that differ only in case. Raises `UsageError`."""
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
    """The session's parent, its parent, and so on.

    A loop, which only an edit by hand can make, is followed once.
    """
    chain = {session_id: None}  # An ordered set.
    parent = by_id.get(session_id, SessionMetadata()).parent
    while parent and parent not in chain:
        chain[parent] = None
        parent = by_id.get(parent, SessionMetadata()).parent
    return list(chain)[1:]


def children_by_parent(by_id: MetadataById) -> dict[str, list[str]]:
    children: dict[str, list[str]] = {}
    for session_id, metadata in by_id.items():
        if metadata.parent:
            children.setdefault(metadata.parent, []).append(session_id)
    return children


def descendants(by_id: MetadataById, session_id: str) -> list[str]:
    return descendants_in(children_by_parent(by_id), session_id)


def descendants_in(children: Mapping[str, list[str]], session_id: str) -> list[str]:
    """The session's descendants, a generation at a time.

    Each session has one parent, so a loop can only lead back to `session_id` itself.
    """
    found = [session_id]
    for each in found:
        found += [child for child in children.get(each, ()) if child != session_id]
    return found[1:]

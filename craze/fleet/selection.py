"""Chooses the sessions that a listing shows, and orders them as a family tree."""

from collections.abc import Callable, Iterator, Sequence

from craze.fleet.sessions import Fleet, KnownSession, repository_filter
from craze.store.metadata_rules import MetadataById, ancestors, checked_labels, has_labels
from protocol.frozen import frozen


@frozen(kw_only=True)
class Selection:
    """The filters of a listing. A session must pass them all."""

    labels: tuple[str, ...] = ()
    repo: str | None = None
    children_of: str | None = None
    starred: bool = False

    def within(self, fleet: Fleet) -> Callable[[KnownSession], bool]:
        """Return the test of whether a session is selected. Raises `Failure`."""
        labels, is_in_repo = checked_labels(self.labels), repository_filter(self.repo or "")
        ancestor = None if self.children_of is None else fleet.find(self.children_of).id
        return lambda session: (
            has_labels(session.metadata, labels)
            and (session.metadata.starred or not self.starred)
            and (ancestor is None or ancestor in ancestors(fleet.all_metadata, session.id))
            and (self.repo is None or is_in_repo(session.workspace))
        )


def labelled(fleet: Fleet, labels: Sequence[str]) -> list[str]:
    """List the ids of the sessions that have all these labels. Raises `UsageError`."""
    wanted = checked_labels(labels)
    return [each for each, metadata in fleet.all_metadata.items() if has_labels(metadata, wanted)]


def as_tree(ids: Sequence[str], all_metadata: MetadataById) -> Iterator[tuple[str, str]]:
    """Give each id with the drawn lines that lead to it, under its nearest listed ancestor."""
    listed, below = set(ids), dict[str, list[str]]()
    for session_id in ids:
        above = (each for each in ancestors(all_metadata, session_id) if each in listed)
        ancestor = next(above, "")
        is_loop = ancestor and session_id in ancestors(all_metadata, ancestor)
        below.setdefault("" if is_loop else ancestor, []).append(session_id)
    pending = [(root, "", "") for root in reversed(below.get("", []))]
    while pending:
        session_id, branch, indent = pending.pop()
        yield session_id, branch
        for from_last, child in enumerate(reversed(below.get(session_id, []))):
            connector, continuation = ("├─ ", "│  ") if from_last else ("└─ ", "   ")
            pending.append((child, indent + connector, indent + continuation))

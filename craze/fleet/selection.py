"""Which sessions a list shows, and their order as a family tree."""

from collections.abc import Callable, Iterator, Sequence

from craze.fleet.sessions import Fleet, KnownSession, repository_filter
from craze.store.metadata_rules import MetadataById, ancestors, checked_labels, has_labels
from protocol.frozen import frozen


@frozen(kw_only=True)
class Selection:
    """A session must meet all of it."""

    labels: tuple[str, ...] = ()
    repo: str | None = None
    children_of: str | None = None
    starred: bool = False

    def within(self, fleet: Fleet) -> Callable[[KnownSession], bool]:
        """Raises `Failure`."""
        labels, is_in_repo = checked_labels(self.labels), repository_filter(self.repo or "")
        elder = None if self.children_of is None else fleet.find(self.children_of).id
        return lambda session: (
            has_labels(session.identity, labels)
            and (session.identity.starred or not self.starred)
            and (elder is None or elder in ancestors(fleet.identities, session.id))
            and (self.repo is None or is_in_repo(session.workspace))
        )


def labelled(fleet: Fleet, labels: Sequence[str]) -> list[str]:
    """The ids of the sessions that have all these labels. Raises `UsageError`."""
    wanted = checked_labels(labels)
    return [each for each, identity in fleet.identities.items() if has_labels(identity, wanted)]


def as_tree(ids: Sequence[str], identities: MetadataById) -> Iterator[tuple[str, str]]:
    """Each id with the lines that lead to it, under its nearest ancestor that is listed."""
    listed, below = set(ids), dict[str, list[str]]()
    for session_id in ids:
        above = (each for each in ancestors(identities, session_id) if each in listed)
        elder = next(above, "")
        is_loop = elder and session_id in ancestors(identities, elder)
        below.setdefault("" if is_loop else elder, []).append(session_id)
    pending = [(root, "", "") for root in reversed(below.get("", []))]
    while pending:
        session_id, branch, trunk = pending.pop()
        yield session_id, branch
        for place, child in enumerate(reversed(below.get(session_id, []))):
            twig, bark = ("├─ ", "│  ") if place else ("└─ ", "   ")
            pending.append((child, trunk + twig, trunk + bark))

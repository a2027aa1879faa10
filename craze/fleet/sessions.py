"""Every session of this machine, whether it is running, saved, deleted or only journaled."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from craze.client.find import AmbiguousId, NoSession, checked_id, running_sessions
from craze.errors import Failure
from craze.store.identities import deleted_rows, read_identities
from craze.store.identity_rules import Identities, Identity, descendants
from craze.store.index import ensure_craze_id, read_index
from craze.store.index_rules import IndexRow, newest_first
from craze.store.registry import HostEntry
from craze.store.runs import Run, journal_paths, read_runs
from craze.system.ids import best_matches, short_id
from craze.system.terminal_text import row_text
from craze.workspace.repository import find_repository, real
from protocol.frozen import frozen


@frozen
class Session:
    id: str
    provider: str
    workspace: str
    identity: Identity
    host: HostEntry | None = None
    rows: tuple[IndexRow, ...] = ()
    """Newest first. One that `craze prompt` ran, or that the index has dropped, has none."""

    @property
    def short(self) -> str:
        return short_id(self.id)

    @property
    def title(self) -> str:
        return self.rows[0].title if self.rows else ""

    @property
    def is_deleted(self) -> bool:
        return bool(self.identity.deleted_at)

    def is_named(self, wanted: str) -> bool:
        of_host = (self.host.host_id, self.host.provider_session_id) if self.host else ()
        return wanted in (self.id, *of_host, *(row.session_id for row in self.rows))


class Fleet:
    """A reading of one moment."""

    def __init__(self, sessions: Iterable[Session], identities: Identities) -> None:
        self.sessions = {session.id: session for session in sessions}
        self.identities = identities
        self._runs_in = cache(lambda workspace: read_runs(journal_paths(workspace)))

    def add_journaled(self, runs: Iterable[Run]) -> None:
        for run in runs:
            if run.session_id not in self.sessions:
                identity = self.identities.get(run.session_id, Identity())
                session = Session(run.session_id, run.provider, run.workspace, identity)
                self.sessions[session.id] = session

    def find(self, wanted: str) -> Session:
        """By its whole id, else the end of it, else the start. Raises `Failure`."""
        found = matching(self.sessions.values(), checked_id(wanted))
        if not found:
            self.add_journaled(read_runs(journal_paths()))
            found = matching(self.sessions.values(), wanted)
        if not found:
            raise NoSession(f"no session {wanted}")
        if len(found) > 1:
            raise AmbiguousId(f"{len(found)} sessions match {wanted}: {described(found)}")
        return _with_craze_id(found[0])

    def find_in(self, directory: str) -> Session:
        """The one whose workspace is nearest above `directory`. A running one comes first."""
        here = real(directory)
        ranks = {
            session.id: (len(root.parts), session.host is not None)
            for session in self.sessions.values()
            if not session.is_deleted and here.is_relative_to(root := real(session.workspace))
        }
        if not ranks:
            raise NoSession("no session works in this directory: give an id")
        best = max(ranks.values())
        found = [self.sessions[each] for each, rank in ranks.items() if rank == best]
        if len(found) > 1:
            raise Failure(f"{len(found)} sessions work here: give one of {described(found)}")
        return found[0]

    def descendants_of(self, session_id: str) -> list[Session]:
        below = descendants(self.identities, session_id)
        return [self.sessions[each] for each in below if each in self.sessions]

    def runs_of(self, session: Session) -> list[Run]:
        """Oldest first."""
        return [run for run in self._runs_in(session.workspace) if run.session_id == session.id]


def read_fleet() -> Fleet:
    """It blocks, and reads no journal. Raises `Failure`."""
    identities, hosts = read_identities(), {e.craze_session_id: e for e in running_sessions()}
    rows: dict[str, list[IndexRow]] = {}
    for row in newest_first([*deleted_rows(), *read_index()]):
        rows.setdefault(row.id, []).append(row)
    places = {each: (saved[0].provider, saved[0].cwd) for each, saved in rows.items()}
    places |= {each: (host.provider, host.workspace) for each, host in hosts.items()}
    sessions = (
        Session(id, *place, identities.get(id, Identity()), hosts.get(id), (*rows.get(id, ()),))
        for id, place in places.items()
    )
    return Fleet(sessions, identities)


def matching(sessions: Iterable[Session], wanted: str) -> list[Session]:
    return best_matches(
        list(sessions),
        wanted,
        lambda each: each.is_named(wanted),
        ending=lambda each: each.id,
        beginnings=(lambda each: each.id,),
    )


def described(sessions: Sequence[Session], most: int = 5) -> str:
    names = [row_text(f"{each.short} ({each.title or each.provider})", 60) for each in sessions]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def repository_root(workspace: str) -> Path:
    """The main checkout, also for a worktree. Outside a repository, the workspace itself."""
    if (repository := find_repository(workspace)) is None:
        return real(workspace)
    shared = repository.common_dir
    return shared.parent if shared.name == ".git" else shared


def repository_filter(wanted: str) -> Callable[[str], bool]:
    """Whether a workspace is in the repository with this name, or with this path or its end."""
    at_path = repository_root(wanted) if "/" in wanted or wanted in (".", "..") else None
    ending = "/" + wanted.strip("/")

    @cache
    def matches(workspace: str) -> bool:
        root = repository_root(workspace)
        return root == at_path or str(root).endswith(ending)

    return matches


def _with_craze_id(session: Session) -> Session:
    """A row from before craze's own ids gets one now, since all else is kept under it."""
    if not session.rows or session.rows[0].craze_id:
        return session
    row = ensure_craze_id(session.rows[0])
    return replace(session, id=row.craze_id, rows=(row,))

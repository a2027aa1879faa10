"""Finds the sessions of this machine: running, saved, deleted, or known only from a journal."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from craze.client.find import (
    AmbiguousId,
    NoSession,
    checked_id,
    no_local_session,
    running_sessions,
    worktree_name,
)
from craze.client.waiting import waiting_sessions
from craze.errors import Failure
from craze.store.copies import SessionCopy, all_copies, copied_sessions, copy_of
from craze.store.holds import landing_holds
from craze.store.index import ensure_craze_id, read_index, rows_mentioning
from craze.store.index_rules import IndexRow, newest_first
from craze.store.metadata_rules import SessionMetadata, children_by_parent, descendants_in
from craze.store.paths import journal_dir
from craze.store.registry import HostEntry
from craze.store.runs import Run, all_journals, names_by_session, read_runs
from craze.store.session_metadata import deleted_rows, read_all_metadata
from craze.system.ids import best_matches, short_id
from craze.system.terminal_text import row_text
from craze.system.units import listed
from craze.workspace.repository import find_repository, real_path
from protocol.control.session_info import Hold
from protocol.frozen import frozen

_MOST_LOOKUPS = 30
"""For more sessions than this, reading the whole index is quicker than looking each up."""


@frozen
class KnownSession:
    id: str
    provider: str
    workspace: str
    metadata: SessionMetadata
    host: HostEntry | None = None
    rows: tuple[IndexRow, ...] = ()
    """The session's index rows, newest first. A session of `craze prompt` has none."""
    copy: SessionCopy | None = None
    """Set if the session runs on another machine. `workspace` is then its copy here."""

    @property
    def short(self) -> str:
        return short_id(self.id)

    @property
    def title(self) -> str:
        return self.rows[0].title if self.rows else self.copy.title if self.copy else ""

    @property
    def is_deleted(self) -> bool:
        return bool(self.metadata.deleted_at)

    def is_named(self, wanted: str) -> bool:
        """Say whether `wanted` is a whole id of the session, its host or its agent."""
        of_host = (self.host.host_id, self.host.provider_session_id) if self.host else ()
        return wanted in (self.id, *of_host, *(row.session_id for row in self.rows))

    def is_called(self, name: str) -> bool:
        """Say whether `name` is this session's title or its worktree's name."""
        if self.rows:
            return self.rows[0].is_called(name)
        if self.copy:
            return name in (self.copy.title, self.copy.worktree)
        return self.host is not None and name == worktree_name(self.workspace)


class Fleet:
    """This machine's sessions at about one moment. Its methods block, and raise `Failure`.

    Only `sessions` reads the whole index. The other methods look up what they need.
    """

    def __init__(self) -> None:
        self.all_metadata = read_all_metadata()
        # Read before the hosts, so that a session that starts meanwhile is in one of the two.
        self.waiting = {each.id: each for each in waiting_sessions()}
        self._hosts = {entry.craze_session_id: entry for entry in running_sessions()}
        self._found: dict[str, KnownSession] = {}
        self._has_all = False
        self._journals_in = cache(lambda workspace: names_by_session(journal_dir(workspace)))

    @property
    def sessions(self) -> dict[str, KnownSession]:
        """All sessions by id, newest first."""
        if not self._has_all:
            in_pools = {each.session_id: self._of_copy(each) for each in all_copies() if each.job}
            saved = self._assembled([*deleted_rows(), *read_index()])
            self._found = saved | in_pools | self._found
            self._has_all = True
        return self._found

    @cached_property
    def landing_holds(self) -> dict[str, Hold]:
        return landing_holds()

    @property
    def running(self) -> Collection[str]:
        return self._hosts.keys()

    def __getitem__(self, session_id: str) -> KnownSession:
        """Return a session that an earlier call has found."""
        if (found := self.get(session_id)) is None:
            raise KeyError(session_id)
        return found

    def get(self, session_id: str) -> KnownSession | None:
        """Look a session up by its whole id."""
        if session_id and session_id not in self._found and not self._has_all:
            self._found |= {s.id: s for s in self._mentioning(session_id) if s.id == session_id}
        if (found := self._found.get(session_id)) is None and (copy := copy_of(session_id)):
            return self._of_copy(copy)
        return found

    def add(self, session: KnownSession) -> KnownSession:
        """Add a session unless its id is known, and return the one that the fleet now has."""
        return self.get(session.id) or self._found.setdefault(session.id, session)

    def add_journaled(self, runs: Iterable[Run]) -> None:
        known, copied = self.sessions, copied_sessions()
        for run in runs:
            if run.session_id not in known and run.session_id not in copied:
                metadata = self.all_metadata.get(run.session_id, SessionMetadata())
                known[run.session_id] = KnownSession(
                    run.session_id, run.provider, run.workspace, metadata
                )

    def add_all_journaled(self) -> None:
        known = self.sessions
        unknown = (paths[0] for each, paths in all_journals().items() if each not in known)
        self.add_journaled(read_runs(unknown))

    def find(self, wanted: str, *, deleted: bool | None = False) -> KnownSession:
        """Find a session by its id, whole or in part, by its title, or by its worktree's name.

        If several share that title or name, `deleted` says whether the deleted ones or the others
        are preferred. None prefers neither.
        """
        found = matching(self._mentioning(checked_id(wanted)), wanted)
        found = found or matching(map(self._of_copy, all_copies()), wanted)
        if not found:
            self.add_all_journaled()
            found = matching(self.sessions.values(), wanted)
        if not found:
            raise no_local_session(wanted)
        if all(each.is_called(wanted) for each in found):
            found = [each for each in found if each.is_deleted == deleted] or found
        if len(found) > 1:
            raise AmbiguousId(f"{len(found)} sessions match {wanted}: {described(found)}")
        return self.add(_with_craze_id(found[0]))

    def find_in(self, directory: str) -> KnownSession:
        """Find the session whose workspace is nearest above `directory`, a running one first."""
        here, real_of = real_path(directory), cache(real_path)
        right_here = [id for id, host in self._hosts.items() if real_of(host.workspace) == here]
        sessions = [*filter(None, map(self.get, right_here))] or self.sessions.values()
        ranks = {
            session.id: (len(root.parts), session.host is not None)
            for session in sessions
            if not (session.is_deleted or session.id in self.waiting)
            and here.is_relative_to(root := real_of(session.workspace))
        }
        if not ranks:
            raise NoSession("no session works in this directory: give an id")
        best = max(ranks.values())
        found = [self._found[each] for each, rank in ranks.items() if rank == best]
        if len(found) > 1:
            raise Failure(f"{len(found)} sessions work here: give one of {described(found)}")
        return found[0]

    def children_of(self, session_id: str) -> list[KnownSession]:
        return self._each_of(self._children.get(session_id, []))

    def descendants_of(self, session_id: str) -> list[KnownSession]:
        return self._each_of(descendants_in(self._children, session_id))

    def runs_of(self, session: KnownSession) -> list[Run]:
        """List a session's runs, oldest first."""
        names = self._journals_in(session.workspace).get(session.id, ())
        return read_runs(journal_dir(session.workspace) / name for name in names)

    def _of_copy(self, copy: SessionCopy) -> KnownSession:
        """Its own machine lists it, so it is found by name but is not among `sessions`.

        That of a pool is, since it outlasts its job.
        """
        metadata = self.all_metadata.get(copy.session_id, SessionMetadata())
        return KnownSession(copy.session_id, copy.provider, copy.workspace, metadata, copy=copy)

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        return children_by_parent(self.all_metadata)

    def _each_of(self, session_ids: Sequence[str]) -> list[KnownSession]:
        look_up = self.sessions.get if len(session_ids) > _MOST_LOOKUPS else self.get
        return [session for each in session_ids if (session := look_up(each))]

    def _mentioning(self, text: str) -> Iterable[KnownSession]:
        """List the sessions with `text` in a row, and all running ones, perhaps without rows."""
        if self._has_all:
            return self._found.values()
        return self._assembled([*deleted_rows(text), *rows_mentioning(text)]).values()

    def _assembled(self, all_rows: Sequence[IndexRow]) -> dict[str, KnownSession]:
        rows: dict[str, list[IndexRow]] = {}
        for row in newest_first(all_rows):
            rows.setdefault(row.id, []).append(row)
        for each, waiting in self.waiting.items():
            rows.setdefault(each, [waiting.index_row()])
        places = {each: (saved[0].provider, saved[0].cwd) for each, saved in rows.items()}
        places |= {each: (host.provider, host.workspace) for each, host in self._hosts.items()}
        return {
            id: KnownSession(
                id,
                provider,
                workspace,
                self.all_metadata.get(id, SessionMetadata()),
                self._hosts.get(id),
                tuple(rows.get(id, ())),
            )
            for id, (provider, workspace) in places.items()
        }


def read_fleet() -> Fleet:
    return Fleet()


def matching(sessions: Iterable[KnownSession], wanted: str) -> list[KnownSession]:
    return best_matches(
        list(sessions),
        wanted,
        lambda each: each.is_named(wanted),
        ending=lambda each: each.id,
        beginnings=(lambda each: each.id,),
        is_called=lambda each: each.is_called(wanted),
    )


def described(sessions: Sequence[KnownSession], most: int = 5) -> str:
    names = [row_text(f"{each.short} ({each.title or each.provider})", 60) for each in sessions]
    return listed(names, most)


def repository_root(workspace: str) -> Path:
    """Return the main checkout, also for a worktree. Outside git, it is the workspace itself."""
    if (repository := find_repository(workspace)) is None:
        return real_path(workspace)
    shared = repository.common_dir
    return shared.parent if shared.name == ".git" else shared


def repository_filter(wanted: str) -> Callable[[str], bool]:
    """Return the test of whether a workspace is in the repository that `wanted` names.

    `wanted` is the repository's path, or the end of that path, such as its name.
    """
    at_path = repository_root(wanted) if "/" in wanted or wanted in (".", "..") else None
    ending = "/" + wanted.strip("/")

    @cache
    def matches(workspace: str) -> bool:
        root = repository_root(workspace)
        return root == at_path or str(root).endswith(ending)

    return matches


def _with_craze_id(session: KnownSession) -> KnownSession:
    """Give an old row a craze id if it has none, since all other records are kept under that id."""
    if not session.rows or session.rows[0].craze_id:
        return session
    row = ensure_craze_id(session.rows[0])
    return replace(session, id=row.craze_id, rows=(row,))

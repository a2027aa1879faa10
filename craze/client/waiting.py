"""Sessions that have not started: finding them, and the rows by which lists show them.

Such a session has an id, but no host, no worktree and no row in the index. It is only a deferred
record, so a hundred of them cost no memory, and a reboot takes nothing from them.
"""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import replace

from craze import __version__
from craze.client.dependencies import DependencyGraph, read_turns
from craze.errors import Failure
from craze.store.deferred import Deferred, DeferredStore, StartSession
from craze.store.index_rules import IndexRow
from craze.store.registry import live_hosts
from craze.system.ids import best_matches, short_id
from craze.system.terminal_text import clean_title, row_text
from protocol.codec import to_json
from protocol.control.hello import PROTOCOL
from protocol.control.hub import HostFacts, RosterRow
from protocol.control.session_info import (
    Capabilities,
    Catalogs,
    Hold,
    ProviderName,
    RetryHorizon,
    SessionRow,
)
from protocol.frozen import frozen


class NotStarted(Failure):
    """The session has no host to ask until the hub gives it one."""

    def __init__(self, session_id: str, hold: Hold) -> None:
        super().__init__(f"session {short_id(session_id)} is {hold.state}: {hold.reason}")
        self.session_id, self.hold = session_id, hold


@frozen
class WaitingSession:
    record: Deferred
    start: StartSession
    hold: Hold

    @property
    def id(self) -> str:
        return self.record.session_id

    @property
    def title(self) -> str:
        return self.start.title or clean_title(row_text(self.start.prompt))

    def index_row(self) -> IndexRow:
        """A row for those that look sessions up. It is never saved."""
        return IndexRow(
            session_id="",
            provider=self.start.spec.provider,
            cwd=self.start.workspace,
            title=self.title,
            craze_id=self.id,
            created_at=self.record.created_at,
            updated_at=self.record.created_at,
            launch=self.start.spec,
            worktree=self.start.spec.worktree or "",
        )

    def roster_row(self) -> RosterRow:
        return hostless_row(self.index_row(), self.hold)


def hostless_row(saved: IndexRow, hold: Hold) -> RosterRow:
    """The row of a session that has work to do and no host: its host id is made up, its pid 0."""
    spec, since = saved.saved_launch, saved.updated_at
    session = SessionRow(
        session_id=saved.id,
        provider_session_id=saved.session_id,
        incarnation="",
        host_id=hashlib.sha256(saved.id.encode()).hexdigest()[:12],
        workspace=saved.cwd,
        provider=ProviderName(saved.provider, saved.provider),
        catalogs=Catalogs(),
        capabilities=Capabilities(row_facts=True, holds=True),
        retry_horizon=RetryHorizon(),
        permission_mode="prompt" if spec.asks_permission else "bypass",
        title=saved.title,
        activity="idle",
        foreign_turn=False,
        pending_asks=0,
        since=since,
        model=spec.model,
        hold=replace(hold, reason=row_text(hold.reason, 500)),
    )
    facts = HostFacts(
        pid=0,
        craze_version=__version__,
        protocol=PROTOCOL,
        provider=saved.provider,
        workspace=saved.cwd,
        started_at=since,
        ready=False,
    )
    return RosterRow(
        host_id=session.host_id,
        session_id=saved.id,
        host=facts,
        status="reachable",
        approximate=False,
        row=to_json(session),
    )


def read_graph(records: Iterable[Deferred], hosted: Collection[str]) -> DependencyGraph:
    """The graph of `records`, given the sessions that have a host. It reads the disk as asked."""
    return DependencyGraph(records, lambda each: read_turns(each, has_host=each in hosted))


def hosted_sessions() -> set[str]:
    """Raises `Failure`."""
    return {host.craze_session_id for host in live_hosts()}


def waiting_sessions() -> list[WaitingSession]:
    """Every session that has not had its prompt, stopped ones too. Raises `Failure`."""
    if not (records := DeferredStore().tasks()):
        return []
    graph = read_graph(records, hosted_sessions())
    return [
        WaitingSession(record, record.action, graph.hold_of(record))
        for record in graph.unstarted()
        if isinstance(record.action, StartSession)
    ]


def find_waiting(wanted: str) -> WaitingSession | None:
    """The waiting session with this id, whole or in part, or this name. Raises `Failure`."""
    found = best_matches(
        waiting_sessions(),
        wanted,
        lambda each: each.id == wanted,
        ending=lambda each: each.id,
        beginnings=(lambda each: each.id,),
        is_called=lambda each: wanted in (each.title, each.start.spec.worktree),
    )
    if len(found) > 1:
        ids = ", ".join(short_id(each.id) for each in found)
        raise Failure(f"{len(found)} waiting sessions match {row_text(wanted)}: {ids}")
    return found[0] if found else None


def refuse_if_waiting(wanted: str) -> None:
    """Raises `NotStarted`, or another `Failure`."""
    if waiting := find_waiting(wanted):
        raise NotStarted(waiting.id, waiting.hold)


def hold_of_row(row: RosterRow) -> Hold | None:
    """Why the session of a roster row has not started, or None if it has a host."""
    return row.session.hold if row.session and not row.host.pid else None

"""The roster actor: a watcher for each host in the registry, and one view of what they report.

Hosts push their changes. A host is asked only when a request wants proof that it is still there,
and now and then while somebody subscribes.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeAlias, assert_never

import trio

from actors import (
    ActorGone,
    Child,
    Latest,
    Mailbox,
    Ref,
    Reply,
    Restart,
    Started,
    Supervisor,
    open_supervisor,
    open_tasks,
)
from craze.errors import Failure
from craze.hub.hosts import Hosts
from craze.hub.rows import HostStatus, RosterView, is_listed, roster_row
from craze.hub.watcher import HostReport, Watcher
from craze.store.registry import HostEntry
from protocol.control.errors import Refusal
from protocol.frozen import frozen

TICK_SECONDS = 0.2
POLL_SECONDS = 1
HEARTBEAT_SECONDS = 20
RESCAN_SECONDS = 5
ROUND_SECONDS = 2
_ASKED_AT_ONCE = 8


@frozen
class PollAll:
    heard: Reply[None]


@frozen
class HostReported:
    host_id: str
    report: HostReport


@frozen
class Tick:
    pass


RosterMail: TypeAlias = PollAll | HostReported | Tick


class RosterState:
    """What the roster publishes. It outlives a restart, so the cursor never goes back."""

    ref: Ref[RosterMail]

    def __init__(self) -> None:
        self.view = Latest(RosterView())
        self.live_hosts = Latest(0)
        self.subscribers = 0

    async def refresh(self) -> None:
        """Bring the view up to date, waiting only so long for slow hosts. Raises `Refusal`."""
        with trio.move_on_after(ROUND_SECONDS):
            try:
                await self.ref.ask(PollAll)
            except ActorGone:
                raise Refusal("host_unreachable", "the roster is restarting; try again") from None

    @contextmanager
    def subscribed(self) -> Iterator[None]:
        self.subscribers += 1
        try:
            yield
        finally:
            self.subscribers -= 1


@dataclass
class _Watched:
    entry: HostEntry
    watcher: Watcher
    child: Child[None]
    asked_at: float = field(default_factory=trio.current_time)
    report: HostReport = field(default_factory=lambda: HostReport(HostStatus(), 0))


async def run_roster(started: Started[None], board: RosterState, hosts: Hosts) -> None:
    with Mailbox[RosterMail](
        64
    ) as mailbox:  # When it is full, watchers wait and skip to the latest.
        async with open_supervisor() as watchers, open_tasks() as tasks:
            board.ref = mailbox.ref
            roster = _Roster(board, hosts, watchers)
            tasks.start_soon(_tick, mailbox.ref)
            started(None)
            async for mail in mailbox:
                await roster.take(mail)


async def _tick(roster: Ref[RosterMail]) -> None:
    while True:
        await roster.tell(Tick())
        await trio.sleep(TICK_SECONDS)


class _Roster:
    def __init__(self, board: RosterState, hosts: Hosts, watchers: Supervisor) -> None:
        self._board, self._hosts, self._watchers = board, hosts, watchers
        self._watched: dict[str, _Watched] = {}
        self._turns = trio.CapacityLimiter(_ASKED_AT_ONCE)
        self._round = 1
        self._waiting: dict[int, Reply[None]] = {}
        self._scan_due = 0.0

    async def take(self, mail: RosterMail) -> None:
        match mail:
            case Tick():
                await self._scan_if_due()
                self._ask_those_due()
            case PollAll(heard):
                await self._ask_everyone(heard)
            case HostReported(host_id, report):
                await self._hear(host_id, report)
            case _:
                assert_never(mail)
        self._answer_waiting()

    async def _scan_if_due(self) -> None:
        if self._hosts.may_have_changed() or trio.current_time() >= self._scan_due:
            with suppress(Failure):  # The next request is told.
                await self._scan()

    async def _scan(self) -> None:
        self._scan_due = trio.current_time() + RESCAN_SECONDS
        live = self._hosts.live()
        self._board.live_hosts.publish(len(live))
        listed = {entry.host_id: entry for entry in live if is_listed(entry)}
        for host_id in self._board.view.value.rows.keys() - listed.keys():
            await self._drop(host_id)
        for entry in listed.values():
            await self._keep(entry)

    async def _keep(self, entry: HostEntry) -> None:
        watched = self._watched.get(entry.host_id)
        if watched and watched.entry == entry:
            return
        if watched and watched.entry.socket == entry.socket:
            watched.entry = entry
        else:
            if watched:
                await watched.child.stop()
            watched = self._watched[entry.host_id] = await self._watch(entry)
        self._show(watched)

    async def _watch(self, entry: HostEntry) -> _Watched:
        async def tell(report: HostReport) -> None:
            await self._board.ref.tell(HostReported(entry.host_id, report))

        watcher = Watcher(self._hosts.dialer(entry), self._round, self._turns)
        child = await self._watchers.start("watcher", watcher.run, tell, on_crash=Restart())
        return _Watched(entry, watcher, child)

    async def _drop(self, host_id: str) -> None:
        self._board.view.publish(self._board.view.value.with_row(host_id, None))
        if watched := self._watched.pop(host_id, None):
            await watched.child.stop()

    async def _hear(self, host_id: str, report: HostReport) -> None:
        if (watched := self._watched.get(host_id)) is None:
            return None
        before, watched.report = watched.report.seen, report
        if report.seen == before and before.status == "reachable":
            return None
        with suppress(Failure):  # A host that is leaving must not be shown as unreachable first.
            if (entry := self._hosts.find(host_id)) is None or not is_listed(entry):
                return await self._drop(host_id)
            await self._keep(entry)
        self._show(self._watched[host_id])

    def _show(self, watched: _Watched) -> None:
        row = roster_row(watched.entry, watched.report.seen)
        self._board.view.publish(self._board.view.value.with_row(row.host_id, row))

    async def _ask_everyone(self, heard: Reply[None]) -> None:
        self._round += 1
        try:
            await self._scan()
        except Failure as failure:
            return heard.refuse(Refusal("host_unreachable", str(failure)))
        self._waiting[self._round] = heard
        for watched in self._watched.values():
            self._ask(watched)

    def _ask_those_due(self) -> None:
        now = trio.current_time()
        for watched in self._watched.values() if self._board.subscribers else ():
            pause = HEARTBEAT_SECONDS if watched.report.seen.pushes else POLL_SECONDS
            if now >= watched.asked_at + pause:
                self._round += 1
                self._ask(watched)

    def _ask(self, watched: _Watched) -> None:
        watched.asked_at = trio.current_time()
        watched.watcher.round.publish(self._round)

    def _answer_waiting(self) -> None:
        for round_ in list(self._waiting):
            if all(watched.report.answers >= round_ for watched in self._watched.values()):
                self._waiting.pop(round_).send(None)

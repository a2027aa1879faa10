"""The roster actor: it watches each host of this machine, and publishes one view of them all.

The actor scans the registry for hosts, and starts a `HostWatcher` for each. Hosts push their own
changes, so an idle machine costs two `stat`s for each tick. A session that waits to start has no
host, and gets its row from its deferred record.

A host that hangs pushes nothing, and only a poll shows that. Polls are numbered, and each report
of a watcher says which poll it has got to. `PollAll` is answered once every watcher has got to
its number. The actor keeps the reply until then, so a slow host never holds up the mailbox.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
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
from craze.client.roster.rows import RosterView, is_listed, roster_row, with_hold
from craze.client.roster.watcher import HostReport, HostWatcher
from craze.client.transport import Dialer, socket_dialer
from craze.client.waiting import waiting_sessions
from craze.errors import Failure
from craze.store.deferred import DeferredStore
from craze.store.holds import landing_holds
from craze.store.paths import cache_path
from craze.store.registry import HostEntry, live_host, live_hosts
from craze.system.files import folder_stamp
from protocol.control.errors import Refusal
from protocol.control.hub import Roster, RosterRow
from protocol.control.session_info import Hold
from protocol.frozen import frozen

TICK_SECONDS = 0.2
POLL_SECONDS = 1  # For a host that cannot push its changes.
HEARTBEAT_SECONDS = 20  # For a host that can.
RESCAN_SECONDS = 5  # A killed host leaves the registry's folder as it was.
REFRESH_SECONDS = 2
_POLLS_AT_ONCE = 8
_MAILBOX_SIZE = 64


class HostRegistry:
    """The roster's outside world: the registry on disk, and the sockets that it names."""

    def __init__(self) -> None:
        self._directory = cache_path("hosts")
        self._deferred = DeferredStore()

    def live(self, *, strict: bool = False) -> list[HostEntry]:
        """The entries of the hosts that are running. Raises `Failure`."""
        return live_hosts(strict=strict)

    def find(self, host_id: str) -> HostEntry | None:
        """The entry of one host, if it is running. Raises `Failure`."""
        return live_host(host_id)

    def waiting(self) -> list[RosterRow]:
        """The rows of the sessions that have not started. Raises `Failure`."""
        return [each.roster_row() for each in waiting_sessions() if not each.record.withdrawn]

    def landing_holds(self) -> dict[str, Hold]:
        return landing_holds()

    def stamp(self) -> object:
        """A value that changes with an entry or a deferred record, or None if it is too early."""
        stamps = folder_stamp(self._directory), self._deferred.stamp()
        return None if None in stamps else stamps

    def dialer(self, entry: HostEntry) -> Dialer:
        return socket_dialer(entry.socket)


@frozen
class ScanIfChanged:
    """Read the registry again if it has changed, or has not been read for a while."""


@frozen
class PollOverdue:
    """Poll the hosts that have not been polled for a while."""


@frozen
class PollAll:
    """Read the registry, poll every host, and reply when each has answered or stayed silent."""

    reply: Reply[None]


@frozen
class HostReported:
    host_id: str
    report: HostReport


RosterMessage: TypeAlias = ScanIfChanged | PollOverdue | PollAll | HostReported


@frozen
class RosterHandle:
    """What others hold of the roster. It stays good when the actor restarts."""

    view: Latest[RosterView]
    """Only the actor publishes here. A restart keeps it, so that its cursor never goes back."""
    actor: Child[Ref[RosterMessage]]

    async def refresh(self) -> None:
        """Bring the view up to date, waiting only so long for slow hosts. Raises `Refusal`."""
        with trio.move_on_after(REFRESH_SECONDS):
            try:
                await self.actor.value.ask(PollAll)
            except ActorGone:
                raise Refusal("host_unreachable", "the roster is restarting; try again") from None

    async def keep_polling(self) -> None:
        """Have the hosts polled now and then, until this is cancelled.

        Each subscriber runs this as a task. So polling ends with the last of them, and nobody
        has to count subscribers.
        """
        while True:
            with suppress(ActorGone):
                await self.actor.value.tell(PollOverdue())
            await trio.sleep(TICK_SECONDS)


async def start_roster(
    supervisor: Supervisor, registry: HostRegistry, kind: str, tick_seconds: float = TICK_SECONDS
) -> RosterHandle:
    """Start the actor as a restartable child. It greets each host as a client of `kind`."""
    view = Latest(RosterView())
    actor = await supervisor.start(
        "roster", _run_roster, view, registry, kind, tick_seconds, on_crash=Restart()
    )
    return RosterHandle(view, actor)


async def read_roster() -> Roster:
    """Read the roster once, without a hub. Raises `Refusal` if the registry cannot be read."""
    async with open_supervisor() as supervisor:
        roster = await start_roster(supervisor, HostRegistry(), "cli")
        await roster.refresh()
        return replace(roster.view.value.roster(epoch=""), cursor=0)


async def _run_roster(
    started: Started[Ref[RosterMessage]],
    view: Latest[RosterView],
    registry: HostRegistry,
    kind: str,
    tick_seconds: float,
) -> None:
    # When the mailbox is full, each watcher waits, and then sends only its newest report.
    with Mailbox[RosterMessage](_MAILBOX_SIZE) as mailbox:
        async with open_supervisor() as watchers, open_tasks() as tasks:
            roster = _RosterState(view, registry, kind, watchers, mailbox.ref)
            tasks.start_soon(_tick, mailbox.ref, tick_seconds)
            started(mailbox.ref)
            async for message in mailbox:
                match message:
                    case ScanIfChanged():
                        await roster.scan_if_changed()
                    case PollOverdue():
                        roster.poll_overdue()
                    case PollAll(reply):
                        await roster.poll_all(reply)
                    case HostReported(host_id, report):
                        await roster.record_report(host_id, report)
                    case _:
                        assert_never(message)
                roster.answer_finished_polls()


async def _tick(roster: Ref[RosterMessage], seconds: float) -> None:
    while True:
        await roster.tell(ScanIfChanged())
        await trio.sleep(seconds)


@dataclass
class _WatchedHost:
    entry: HostEntry
    watcher: HostWatcher
    child: Child[None]
    polled_at: float = field(default_factory=trio.current_time)
    report: HostReport = field(default_factory=HostReport)


class _RosterState:
    """All that the actor knows. Only its message loop calls these methods."""

    def __init__(
        self,
        view: Latest[RosterView],
        registry: HostRegistry,
        kind: str,
        watchers: Supervisor,
        own_ref: Ref[RosterMessage],
    ) -> None:
        self._view, self._registry, self._kind = view, registry, kind
        self._watchers, self._own_ref = watchers, own_ref
        self._hosts: dict[str, _WatchedHost] = {}
        self._landing_holds: dict[str, Hold] = {}
        self._poll_slots = trio.CapacityLimiter(_POLLS_AT_ONCE)
        self._poll_number = 1
        self._unanswered: dict[int, Reply[None]] = {}
        self._stamp: object = None
        self._rescan_at = 0.0

    async def scan_if_changed(self) -> None:
        before, self._stamp = self._stamp, self._registry.stamp()
        if self._stamp is None or self._stamp != before or trio.current_time() >= self._rescan_at:
            with suppress(Failure):  # The next `PollAll` meets the same failure, and reports it.
                await self._scan()

    def poll_overdue(self) -> None:
        for host in self._hosts.values():
            pause = HEARTBEAT_SECONDS if host.report.status.pushes else POLL_SECONDS
            if trio.current_time() >= host.polled_at + pause:
                self._poll_number += 1
                self._poll(host)

    async def poll_all(self, reply: Reply[None]) -> None:
        self._poll_number += 1
        try:
            await self._scan()
        except Failure as failure:
            reply.refuse(Refusal("host_unreachable", str(failure)))
            return
        self._unanswered[self._poll_number] = reply
        for host in self._hosts.values():
            self._poll(host)

    async def record_report(self, host_id: str, report: HostReport) -> None:
        if (host := self._hosts.get(host_id)) is None:
            return
        before, host.report = host.report.status, report
        if report.status == before and before.reach == "reachable":
            return
        # The entry is read again, so that a host that has left is never shown as unreachable.
        with suppress(Failure):
            if (entry := self._registry.find(host_id)) is None or not is_listed(entry):
                await self._remove(host_id)
                return
            await self._add_or_update(entry)
        self._publish_row(self._hosts[host_id])

    def answer_finished_polls(self) -> None:
        for number in list(self._unanswered):
            if all(host.report.poll_number >= number for host in self._hosts.values()):
                self._unanswered.pop(number).send(None)

    async def _scan(self) -> None:
        self._rescan_at = trio.current_time() + RESCAN_SECONDS
        live = self._registry.live()
        if len(live) != self._view.value.live_hosts:
            self._view.publish(replace(self._view.value, live_hosts=len(live)))
        listed = {entry.host_id: entry for entry in live if is_listed(entry)}
        hosted = {entry.craze_session_id for entry in listed.values()}
        waiting = {r.host_id: r for r in self._registry.waiting() if r.session_id not in hosted}
        # After a restart, the view can have rows that no watcher stands behind.
        for host_id, row in self._view.value.rows.items():
            has_got_host = not row.host.pid and row.session_id in hosted
            if host_id not in listed and host_id not in waiting and not has_got_host:
                await self._remove(host_id)
        for entry in listed.values():
            await self._add_or_update(entry)
        if (holds := self._registry.landing_holds()) != self._landing_holds:
            self._landing_holds = holds
            for host in self._hosts.values():
                self._publish_row(host)
        for host_id, row in waiting.items():
            if (view := self._view.value.with_row(host_id, row)) is not self._view.value:
                self._view.publish(view)

    async def _add_or_update(self, entry: HostEntry) -> None:
        host = self._hosts.get(entry.host_id)
        if host and host.entry == entry:
            return
        if host and host.entry.socket == entry.socket:
            host.entry = entry
        else:
            if host:
                await host.child.stop()
            host = self._hosts[entry.host_id] = await self._start_watcher(entry)
        self._publish_row(host)

    async def _start_watcher(self, entry: HostEntry) -> _WatchedHost:
        async def send_report(report: HostReport) -> None:
            await self._own_ref.tell(HostReported(entry.host_id, report))

        dialer = self._registry.dialer(entry)
        watcher = HostWatcher(dialer, self._kind, self._poll_number, self._poll_slots)
        child = await self._watchers.start("watcher", watcher.run, send_report, on_crash=Restart())
        return _WatchedHost(entry, watcher, child)

    async def _remove(self, host_id: str) -> None:
        self._view.publish(self._view.value.with_row(host_id, None))
        if host := self._hosts.pop(host_id, None):
            await host.child.stop()

    def _publish_row(self, host: _WatchedHost) -> None:
        row = roster_row(host.entry, host.report.status)
        row = with_hold(row, self._landing_holds.get(row.session_id))
        self._view.publish(self._view.value.with_row(row.host_id, row))

    def _poll(self, host: _WatchedHost) -> None:
        host.polled_at = trio.current_time()
        host.watcher.poll(self._poll_number)

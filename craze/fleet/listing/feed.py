"""`Feed`: gathers the list's rows, running and saved, from this machine and the others."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import trio

from actors import Latest, open_supervisor, open_tasks
from craze.client.hub import ask_hub
from craze.client.machines.machine import Machine
from craze.client.roster.actor import HostRegistry, RosterHandle, start_roster
from craze.client.roster.from_hubs import MachineRoster, open_rosters
from craze.client.roster.rows import RosterView
from craze.client.roster.saved import as_saved_session
from craze.fleet.listing.items import ListItem, running_item, saved_item
from craze.store.holds import listed_holds
from craze.store.index import read_index
from craze.store.index_file import index_stamp
from craze.store.index_rules import IndexRow
from craze.store.index_selection import saved_sessions
from craze.workspace.worktrees.origin import WorktreeOrigin, origin_of
from protocol.control.hub import ListSaved, RosterRow, SavedSession
from protocol.errors import ExpectedError

LOOK_SECONDS = 1
_RETRY_SECONDS = 15
_SAVED_SHOWN = 50
_RECENT_DIRECTORIES = 10
_GATHER_SECONDS = 0.05


class Feed:
    """Publishes the rows in `items`.

    `run` follows this machine's hosts from the start. The hubs and the saved sessions cost more, so
    they are followed only once `wanted` is set, when the list is first shown.
    """

    def __init__(self, machines: Sequence[Machine], kind: str) -> None:
        self._kind = kind
        self.machines = {_name(machine): machine for machine in machines}
        self.items = Latest[tuple[ListItem, ...]](())
        self.is_loading = Latest(True)
        """True until this machine's saved sessions have been read."""
        self.machine_errors: list[str] = []
        self.index: Sequence[IndexRow] = ()
        """This machine's sessions, newest first."""
        self.wanted = trio.Event()
        self.local_rows: Sequence[RosterRow] = ()
        """Read directly from this machine's hosts, so that the status row needs no hub."""
        self.refreshes = 0
        """How many times `refresh_now` has been called."""
        self._refresh_wanted = trio.Event()
        self._origins: dict[str, WorktreeOrigin | None] = {}
        """By workspace. It is filled afresh whenever the index changes."""
        self._rosters: Sequence[MachineRoster] = ()
        self._saved: dict[str, Sequence[SavedSession]] = {}
        self._running = {name: Latest[frozenset[str]](frozenset()) for name in self.machines}

    async def run(self) -> None:
        async with open_supervisor() as supervisor, open_tasks() as tasks:
            local = await start_roster(supervisor, HostRegistry(), self._kind, LOOK_SECONDS)
            tasks.start_soon(self._follow_local, local)
            tasks.start_soon(self._refresh_when_wanted, local)
            await self.wanted.wait()
            for machine in self.machines.values():
                tasks.start_soon(self._follow_saved, machine)
            async with open_rosters(list(self.machines.values()), self._kind) as rosters:
                while True:
                    self._rosters = await rosters.wait_past(tuple(self._rosters))
                    self._publish()

    def recent_directories(self) -> list[str]:
        """The directories of this machine's latest sessions. A worktree counts as its origin."""
        found: dict[str, None] = {}
        for row in self.index:
            origin = self._origins.get(row.cwd)
            found[origin.directory if origin else row.cwd] = None
            if len(found) == _RECENT_DIRECTORIES:
                break
        return list(found)

    def refresh_now(self) -> None:
        """Look for this machine's hosts at once, and measure the selected row's worktree again."""
        self.refreshes += 1
        self._refresh_wanted.set()

    async def _refresh_when_wanted(self, local: RosterHandle) -> None:
        while True:
            await self._refresh_wanted.wait()
            self._refresh_wanted = trio.Event()
            with suppress(ExpectedError):
                await local.refresh()

    async def _follow_local(self, local: RosterHandle) -> None:
        seen = RosterView()
        while True:
            seen = await local.view.wait_past(seen)
            self.local_rows = [row for row in seen.rows.values() if row.status == "reachable"]
            self._publish()
            await trio.sleep(_GATHER_SECONDS)

    async def _follow_saved(self, machine: Machine) -> None:
        """Read a machine's saved sessions, and again whenever they may have changed.

        The local index shows when it changes. For another machine, the only sign is that a host
        starts or stops.
        """
        running = self._running[_name(machine)]
        while True:
            seen, stamp, is_read = running.value, index_stamp(), False
            with suppress(ExpectedError):
                self._saved[_name(machine)] = await self._read_saved(machine)
                self._publish()
                is_read = True
                if machine.is_local and self.is_loading.value:
                    self.is_loading.publish(False)
            if machine.is_local and not is_read:
                await trio.sleep(LOOK_SECONDS)
            elif machine.is_local:
                # A host that is killed leaves the index as it was, and its session interrupted.
                while index_stamp() == stamp and seen <= running.value:
                    seen = running.value
                    with trio.move_on_after(LOOK_SECONDS):
                        await running.wait_past(running.value)
            else:
                with trio.move_on_after(math.inf if is_read else _RETRY_SECONDS):
                    await running.wait_past(seen)

    async def _read_saved(self, machine: Machine) -> Sequence[SavedSession]:
        if not machine.is_local:
            call = ListSaved(limit=_SAVED_SHOWN, sub_agents=True)
            return (await ask_hub(machine.hub_dialer(), call, self._kind)).sessions
        index = saved_sessions(await trio.to_thread.run_sync(read_index))
        self._origins, self.index = await trio.to_thread.run_sync(_origins_of, index), index
        holds = await trio.to_thread.run_sync(listed_holds)
        saved = (as_saved_session(row, holds.get(row.id)) for row in self.index)
        return await trio.to_thread.run_sync(list, saved)

    def _publish(self) -> None:
        delegated = {row.id for row in self.index if row.unattended}
        items: list[ListItem] = []
        for name, rows in self._rows().items():
            running = frozenset(row.session_id for row in rows)
            self._running[name].publish(running)
            for row in rows:
                origin = self._origin(name, row.host.workspace, row.session_id)
                items += [running_item(name, row, origin, delegated=row.session_id in delegated)]
            saved = (each for each in self._saved.get(name, ()) if each.id not in running)
            for position, each in enumerate(saved):
                # A worktree may hold work that has not landed, so it is listed however old.
                if (
                    (origin := self._origin(name, each.workspace, each.id))
                    or each.hold
                    or position < _SAVED_SHOWN
                ):
                    items += [saved_item(name, each, origin)]
        failing = (each for each in self._rosters if each.trouble and not each.machine.is_local)
        self.machine_errors = [f"machine {each.machine.name}: {each.trouble}" for each in failing]
        self.items.publish(tuple(items))

    def _origin(self, machine: str, workspace: str, session_id: str) -> WorktreeOrigin | None:
        if not machine and workspace not in self._origins:
            self._origins[workspace] = origin_of(workspace, session_id)
        return None if machine else self._origins[workspace]

    def _rows(self) -> dict[str, Sequence[RosterRow]]:
        rows: dict[str, Sequence[RosterRow]] = dict.fromkeys(self.machines, ())
        for roster in self._rosters:
            if not (roster.trouble and roster.machine.is_local):
                lost = [replace(row, status="unreachable") for row in roster.rows]
                rows[_name(roster.machine)] = lost if roster.trouble else roster.rows
        # A row read from its host is the newest, unless the hub finds that host unreachable.
        local = {row.host_id: row for row in rows[""]}
        for row in self.local_rows:
            if row.host_id not in local or local[row.host_id].status != "unreachable":
                local[row.host_id] = row
        return {**rows, "": list(local.values())}


def _origins_of(index: Sequence[IndexRow]) -> dict[str, WorktreeOrigin | None]:
    oldest_in = {row.cwd: row.id for row in index}  # The oldest is the one that made the worktree.
    return {workspace: origin_of(workspace, owner) for workspace, owner in oldest_in.items()}


def _name(machine: Machine) -> str:
    return "" if machine.is_local else machine.name

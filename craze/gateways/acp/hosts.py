"""Starting, loading and listing an editor's sessions, here or on another machine."""

import os
from dataclasses import dataclass, replace
from typing import Protocol

import trio

from craze.client.find import checked_id
from craze.client.hub import ask_hub
from craze.client.locator import HostAddress, LocalLocator, NotRunning, host_address
from craze.client.machines.machine import LOCAL, Machine
from craze.client.machines.remote_sessions import RemoteLocator
from craze.client.reopen import join_or_load
from craze.client.spawn import spawn_host
from craze.errors import UsageError
from craze.fleet.sessions import read_fleet
from craze.store.editor_servers import servers_variable
from craze.store.index import saved_row
from craze.store.registry import HostEntry
from craze.system import ids
from craze.system.environment import caller_environment
from craze.system.terminal_text import row_text
from protocol.acp.editor import SessionOpening
from protocol.acp.sessions import ListedSession
from protocol.control.hub import MAX_SAVED, GetCreateOptions, ListRoster, ListSaved
from protocol.control.launch import LaunchSpec
from protocol.control.rights import Rights, held_to, rights_of
from protocol.control.spawn import HostRequest
from protocol.frozen import frozen


@frozen
class ReachedHost:
    address: HostAddress
    notes: tuple[str, ...] = ()
    """What the editor asked for and did not get."""


class EditorHosts(Protocol):
    """The sessions of one machine. Each method may raise `Failure`."""

    @property
    def machine(self) -> Machine: ...

    @property
    def limits(self) -> Rights:
        """The most that the command line lets a loaded session do."""

    async def start(self, opening: SessionOpening) -> ReachedHost: ...

    async def load(self, opening: SessionOpening) -> ReachedHost:
        """Join the session's host, or give it one."""

    async def listed(self, cwd: str) -> list[ListedSession]:
        """The sessions of one directory, or of all, newest first."""


@dataclass(frozen=True, kw_only=True)
class _Hosts:
    spec: LaunchSpec
    """What the command line gives."""
    workspace: str = ""
    """A directory that replaces the editor's."""
    is_read_only: bool = False
    """Whether the config makes new sessions read-only, which asking would loosen."""

    @property
    def limits(self) -> Rights:
        # A mode is only where a session begins: accepting a plan must not lock the editor out.
        return rights_of(replace(self.spec, mode=""))

    @property
    def _new_spec(self) -> LaunchSpec:
        if self.spec.permission_mode or self.spec.profile:
            return self.spec
        return self.spec.with_permissions("read-only" if self.is_read_only else "prompt")


@dataclass(frozen=True, kw_only=True)
class LocalHosts(_Hosts):
    agent_bin: str = ""
    machine = LOCAL

    async def start(self, opening: SessionOpening) -> ReachedHost:
        workspace = os.path.normpath(self.workspace or opening.cwd)  # noqa: ASYNC240
        if not os.path.isdir(workspace):  # noqa: PTH112, ASYNC240
            raise UsageError(f"{row_text(workspace, 1000)} is not a directory")
        request = HostRequest(
            host_id=ids.host_id(),
            workspace=workspace,
            spec=self._new_spec,
            agent_bin=self.agent_bin,
        )
        return await _spawn(request, opening)

    async def load(self, opening: SessionOpening) -> ReachedHost:
        running = None
        try:
            running = await LocalLocator(str).find(checked_id(opening.session_id))
            session_id = running.session_id
        except NotRunning as saved:
            session_id = saved.session_id
        if row := await trio.to_thread.run_sync(saved_row, session_id):
            held = held_to(row.saved_launch, self.limits)
            spec = LaunchSpec(
                permission_mode=held.permission_mode, profile=held.profile, sandbox=held.sandbox
            )
            agent_bin = self.agent_bin if row.provider == self.spec.provider else ""
            request = HostRequest(host_id="", load=row.id, spec=spec, agent_bin=agent_bin)
            found = await join_or_load(
                row, lambda: _spawn(replace(request, host_id=ids.host_id()), opening)
            )
            if not isinstance(found, HostEntry):
                return found
            running = host_address(found.craze_session_id, found.host_id, found.socket)
        if running is None:
            raise NotRunning(session_id)
        note = "this session was already running, and keeps the MCP servers that it started with"
        return ReachedHost(running, (note,) if opening.mcp_servers else ())

    async def listed(self, cwd: str) -> list[ListedSession]:
        def read() -> list[ListedSession]:
            wanted = cwd and os.path.realpath(self.workspace or cwd)
            found = [
                ListedSession(each.id, cwd or each.workspace, each.title, each.rows[0].updated_at)
                for each in read_fleet().sessions.values()
                if each.rows and not each.is_deleted
                if not wanted or os.path.realpath(each.workspace) == wanted
            ]
            return sorted(found, key=lambda each: each.updated_at, reverse=True)

        return await trio.to_thread.run_sync(read, abandon_on_cancel=True)


async def _spawn(request: HostRequest, opening: SessionOpening) -> ReachedHost:
    """Start a host outside this process's tree, since editors kill their agent's whole tree."""
    variable, notes = servers_variable(opening.mcp_servers)
    host = spawn_host(request, env=caller_environment() | variable, reparent=True)
    line = await host.ready(keep_if_cancelled=bool(request.load))
    return ReachedHost(host_address(line.craze_session_id, line.host_id, line.socket), notes)


@dataclass(frozen=True, kw_only=True)
class RemoteHosts(_Hosts):
    machine: Machine

    async def start(self, opening: SessionOpening) -> ReachedHost:
        directory = self.workspace or opening.cwd
        is_read_only = self.is_read_only or await self._is_read_only_there()
        spec = replace(self, is_read_only=is_read_only)._new_spec
        address = await RemoteLocator(self.machine).start(directory, spec, "", "")
        return self._reached(address, opening)

    async def load(self, opening: SessionOpening) -> ReachedHost:
        locator = RemoteLocator(self.machine)
        try:
            address = await locator.find(checked_id(opening.session_id))
        except NotRunning as saved:
            address = await locator.load(saved.session_id)
        return self._reached(address, opening)

    async def listed(self, cwd: str) -> list[ListedSession]:
        with self.machine.named_in_errors():
            wanted = cwd and await self.machine.remote_path(self.workspace or cwd)
            roster = await ask_hub(self.machine.hub_dialer(), ListRoster())
            saved = await ask_hub(self.machine.hub_dialer(), ListSaved(wanted, MAX_SAVED))
        running = [
            ListedSession(row.session_id, cwd or row.host.workspace, row.session.title)
            for row in roster.sessions
            if row.session and wanted in ("", row.host.workspace)
        ]
        return running + [
            ListedSession(each.id, cwd or each.workspace, each.title, each.updated_at)
            for each in saved.sessions
        ]

    async def _is_read_only_there(self) -> bool:
        with self.machine.named_in_errors():
            options = await ask_hub(self.machine.hub_dialer(), GetCreateOptions())
        return options.default_permissions == "read-only"

    def _reached(self, address: HostAddress, opening: SessionOpening) -> ReachedHost:
        note = f"the editor's MCP servers are left out, as this session runs on {self.machine.name}"
        return ReachedHost(address, (note,) if opening.mcp_servers else ())

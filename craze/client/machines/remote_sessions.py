"""The sessions of another machine, reached through its hub: its locator and its launcher."""

import shlex
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace

import trio

from craze.client import find
from craze.client.host_starter import StartedHost
from craze.client.hub import (
    CapabilityMissing,
    HubRefusal,
    ask_hub,
    create_call,
    create_session,
    reopen_session,
)
from craze.client.hub_finder import reach_hub
from craze.client.locator import HostAddress, NotRunning
from craze.client.machines.link import run_craze
from craze.client.machines.machine import Machine
from craze.client.roster.row_status import as_entry
from craze.client.tui_launcher import Launcher
from craze.client.waiting import NotStarted, hold_of_row
from craze.errors import Failure
from craze.store.copies import note_check
from craze.store.deferred import Condition, Deferred, DeferredStore, LandSession, task_id
from craze.store.index_rules import IndexRow
from craze.store.index_selection import NoSavedSession, row_to_load
from craze.store.registry import HostEntry
from craze.system.ids import shown_id
from protocol.codec import DecodeError, decode
from protocol.control.hub import (
    MAX_SAVED,
    Create,
    Created,
    GetSavedResult,
    ListRoster,
    ListSaved,
    RosterRow,
    Saved,
    SavedSession,
)
from protocol.control.launch import LaunchSpec
from protocol.control.results import FoundResult, ResultQuery
from protocol.frozen import frozen
from protocol.times import format_time

_CONFIRM_SECONDS = 5
_INFO_SECONDS = 60
_WHOLE_ID_CHARS = 36
_NAME_CHARS = 500


@frozen
class _Info:
    id: str


async def placed_on(machine: Machine, directory: str | None, call: Create) -> Create:
    """`call`, for a session in `directory` on another machine.

    A worktree with no directory starts from this process's checkout, whose commit is carried there.
    """
    if directory is not None or call.spec is None or call.spec.worktree is None:
        return replace(call, cwd=await machine.remote_path(directory))
    from craze.client.machines.carry import carry_commit  # It loads git.

    carried = await carry_commit(machine, ".", call.spec.base)
    return replace(call, cwd=carried.directory, spec=replace(call.spec, base=carried.base))


async def create_on(machine: Machine, call: Create) -> Created:
    """Start a session. One that starts from a carried commit is remembered, and lands, here."""
    if machine.is_local or not (call.spec and call.spec.base):
        return await create_session(machine.hub_dialer(), call)
    from craze.client.machines.carry import is_carried_base, remember_session  # It loads git.

    if not is_carried_base(call.spec.base):
        return await create_session(machine.hub_dialer(), call)
    task, is_sandboxed = call.task, bool(call.spec.sandbox)
    created = await create_session(
        machine.hub_dialer(), replace(call, task=task and replace(task, land=False))
    )
    session_id = created.session.session_id
    title, name = call.title or "", find.worktree_name(created.session.host.workspace)
    remember_session(machine, session_id, title, worktree=name, is_sandboxed=is_sandboxed)
    if task and task.check:
        note_check(session_id, task.check.command)
    if task and task.land:
        landing = Deferred(
            id=task_id(session_id),
            session_id=session_id,
            created_at=format_time(time.time()),
            when=Condition(),
            action=LandSession(),
        )
        await trio.to_thread.run_sync(DeferredStore().save, landing)
        await reach_hub(start=True)
    return created


class RemoteLocator:
    """The `SessionLocator` of another machine."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self._hub = machine, machine.hub_dialer()
        self.flags = f" --machine {shlex.quote(machine.name)}"

    async def running(self) -> list[HostEntry]:
        with self._as_failures():
            return [as_entry(row) for row in (await ask_hub(self._hub, ListRoster())).sessions]

    async def find(self, wanted: str) -> HostAddress:
        with self._as_failures():
            roster = (await ask_hub(self._hub, ListRoster())).sessions
        entries, saved = [as_entry(row) for row in roster], Saved((), more=False)
        if not find.is_plain_id(entries, wanted):
            with self._as_failures():
                saved = await ask_hub(self._hub, ListSaved(limit=MAX_SAVED, sub_agents=True))
        if saved.more and len(wanted) != _WHOLE_ID_CHARS:
            wanted = await self._resolve_remotely(wanted)
        rows = [*map(_running_row, roster), *map(_as_index_row, saved.sessions)]
        try:
            entry = find.resolve_name(entries, rows, wanted)
        except find.AmbiguousId as error:
            raise Failure(str(error)) from None
        except find.NoSession:
            with suppress(NoSavedSession):
                raise NotRunning(row_to_load(rows, wanted).id) from None
            if saved.more and len(wanted) == _WHOLE_ID_CHARS:  # It may be older than those listed.
                raise NotRunning(wanted) from None
            raise find.NoSession(f"no session {shown_id(wanted)} on {self.machine.name}") from None
        for row in roster:
            if row.host_id == entry.host_id and (hold := hold_of_row(row)):
                raise NotStarted(row.session_id, hold)
        return self._address(entry.craze_session_id, entry.host_id)

    async def whole_id(self, wanted: str) -> str:
        """The id of a running or saved session, for `session.reopen`."""
        try:
            return (await self.find(wanted)).session_id
        except (NotRunning, NotStarted) as saved:
            return saved.session_id

    async def load(self, session_id: str) -> HostAddress:
        with self._as_failures():
            return self._of_row((await reopen_session(self._hub, session_id)).session)

    async def start(
        self, directory: str | None, spec: LaunchSpec, title: str, prompt: str
    ) -> HostAddress:
        with self._as_failures():
            call = create_call(directory or "", spec, title)
            if spec.worktree == "":
                call = replace(call, name_from=prompt.strip().partition("\n")[0][:_NAME_CHARS])
            call = await placed_on(self.machine, directory, call)
            return self._of_row((await create_on(self.machine, call)).session)

    async def stored_result(self, session_id: str, query: ResultQuery) -> FoundResult:
        with self._as_failures(), suppress(CapabilityMissing):
            return await ask_hub(self._hub, GetSavedResult(session_id, query))
        return FoundResult()

    async def withdraw(self, session_id: str) -> bool:
        assert self.machine.route
        with self._as_failures():
            await run_craze(self.machine.route, ["stop", "--", session_id])
        return True

    async def confirm_death(self, lost: HostAddress) -> bool:
        with trio.move_on_after(_CONFIRM_SECONDS), suppress(Failure):
            return all(entry.host_id != lost.host_id for entry in await self.running())
        return False

    async def _resolve_remotely(self, wanted: str) -> str:
        """Have `craze info` there find the id, as a hub lists only the newest saved sessions."""
        assert self.machine.route
        with self._as_failures(), trio.move_on_after(_INFO_SECONDS), suppress(DecodeError):
            output = await run_craze(self.machine.route, ["info", "--json", "--", wanted])
            return decode(_Info, output).id
        raise Failure(f"machine {self.machine.name} did not say which session that is")

    def _of_row(self, row: RosterRow) -> HostAddress:
        return self._address(row.session_id, row.host_id)

    def _address(self, session_id: str, host_id: str) -> HostAddress:
        return HostAddress(session_id, host_id, self.machine.session_dialer(host_id))

    @contextmanager
    def _as_failures(self) -> Iterator[None]:
        try:
            with self.machine.named_in_errors():
                yield
        except HubRefusal as refusal:
            raise Failure(refusal.advice) from None


def _as_index_row(saved: SavedSession) -> IndexRow:
    return IndexRow(
        session_id=saved.provider_session_id,
        provider=saved.provider,
        cwd=saved.workspace,
        craze_id=saved.craze_session_id,
        updated_at=saved.updated_at,
        title=saved.title,
        worktree=find.worktree_name(saved.workspace),
    )


def _running_row(row: RosterRow) -> IndexRow:
    return replace(find.as_row(as_entry(row)), title=row.session.title if row.session else "")


@dataclass(kw_only=True)
class RemoteLauncher(Launcher):
    """The launcher of `craze attach --machine`, which only ever joins a running session."""

    machine: Machine

    @asynccontextmanager
    async def join(self, entry: HostEntry) -> AsyncIterator[StartedHost]:
        yield StartedHost(self.machine.session_dialer(entry.host_id), entry.host_id)

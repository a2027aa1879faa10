"""Locators, which find, load and start sessions on one machine, and the locator for this one."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from typing import Protocol

import trio

from craze.agents.providers import all_providers, find_provider, refuse_launch, resolve_provider
from craze.client.find import AmbiguousId, NoSession, find_running, no_such_session
from craze.client.reopen import ensure_host
from craze.client.spawn import spawn_host
from craze.client.transport import Dialer, Unreachable, socket_dialer
from craze.client.waiting import refuse_if_waiting
from craze.errors import NO_PROVIDER_ADVICE, Failure
from craze.store.config import load_config
from craze.store.copies import SessionCopy, copy_of
from craze.store.deferred import DeferredStore
from craze.store.index import rows_mentioning
from craze.store.index_rules import IndexRow
from craze.store.index_selection import NoSavedSession, row_to_load
from craze.store.process_groups import reap_dead_hosts
from craze.store.registry import is_host_alive, live_host
from craze.store.turn_results import ResultStore
from craze.system import ids
from craze.system.environment import caller_environment
from protocol.control.launch import LaunchSpec
from protocol.control.results import FoundResult, ResultQuery
from protocol.control.spawn import HostRequest
from protocol.frozen import frozen


@frozen
class HostAddress:
    """How to reach a session that has a host. Its agent may still be starting."""

    session_id: str
    host_id: str
    dialer: Dialer


class NotRunning(Failure):
    """The session is saved, and no host serves it."""

    def __init__(self, session_id: str) -> None:
        super().__init__("the session has ended")
        self.session_id = session_id


class SessionLocator(Protocol):
    """The sessions of one machine. Each method but `confirm_death` may raise `Failure`."""

    @property
    def flags(self) -> str:
        """The flags that name this machine on a command line, after a space, or nothing."""

    async def find(self, wanted: str) -> HostAddress:
        """The running session with this id, whole or in part.

        Raises `NotRunning` if it is saved, and `NotStarted` if it is waiting or blocked.
        """

    async def load(self, session_id: str) -> HostAddress:
        """Make sure that a saved session has a host. Cancelling this leaves the host running."""

    async def start(
        self, directory: str | None, spec: LaunchSpec, title: str, prompt: str
    ) -> HostAddress:
        """Start a session. `directory` is as typed, and `spec` may lack a provider.

        The prompt is not sent. It only gives a worktree its name.
        """

    async def stored_result(self, session_id: str, query: ResultQuery) -> FoundResult:
        """A result of a session that has no host."""

    async def withdraw(self, session_id: str) -> bool:
        """Call off what the hub would do for a session, and say whether there was anything."""

    async def confirm_death(self, lost: HostAddress) -> bool:
        """Whether a host that no longer answers is known to be dead. If so, end what it left."""


_REBIND_SECONDS = 5
_LEAVE_SECONDS = 10
_POLL_SECONDS = 0.05


class LocalLocator:
    """The `SessionLocator` of this machine. It reads the registry and the index, with no hub.

    The sessions of pools count as this machine's, since they outlast their jobs.
    """

    flags = ""

    def __init__(self, resolve_directory: Callable[[str | None], str]) -> None:
        self._resolve_directory = resolve_directory

    async def find(self, wanted: str) -> HostAddress:
        try:
            entry = find_running(wanted)
        except AmbiguousId as error:
            raise Failure(str(error)) from None
        except NoSession:
            await _reap()
            try:
                saved_id = _saved_row(wanted).craze_id
            except NoSession:
                refuse_if_waiting(wanted)
                from craze.client.pools.sessions import find_in_job, pool_session

                if copy := pool_session(wanted):
                    return await find_in_job(copy)
                raise
            refuse_if_waiting(saved_id)
            raise NotRunning(saved_id) from None
        refuse_if_waiting(entry.craze_session_id)  # Its first prompt is on its way.
        return host_address(entry.craze_session_id, entry.host_id, entry.socket)

    async def load(self, session_id: str) -> HostAddress:
        if _in_pool(session_id):
            from craze.client.pools.sessions import load_in_job

            return await load_in_job(session_id)
        row = _saved_row(session_id)
        spec = row.background_launch
        host = await ensure_host(row, env=caller_environment(), spec=spec, reparent=True)
        return host_address(host.craze_session_id, host.host_id, host.socket)

    async def start(
        self, directory: str | None, spec: LaunchSpec, title: str, prompt: str
    ) -> HostAddress:

        from craze.workspace.worktrees.names import suggested_name  # `craze ps` does without it.

        spec = _with_provider(spec)
        workspace = self._resolve_directory(directory)
        request = HostRequest(
            host_id=ids.host_id(),
            workspace=workspace,
            spec=spec,
            title=title,
            suggested_name=suggested_name(title or prompt),
        )
        line = await spawn_host(request, env=caller_environment(), reparent=True).ready()
        return host_address(line.craze_session_id, line.host_id, line.socket)

    async def stored_result(self, session_id: str, query: ResultQuery) -> FoundResult:
        if copy := _in_pool(session_id):
            from craze.client.pools.sessions import result_in_job

            return await result_in_job(copy, query)
        return ResultStore(session_id).find(query)

    async def withdraw(self, session_id: str) -> bool:
        return await trio.to_thread.run_sync(DeferredStore().withdraw, session_id)

    async def confirm_death(self, lost: HostAddress) -> bool:
        if _in_pool(lost.session_id):
            with suppress(Failure):
                try:
                    return (await self.find(lost.session_id)).host_id != lost.host_id
                except NotRunning:
                    return True
            return False
        with suppress(OSError, Failure), trio.move_on_after(_LEAVE_SECONDS):
            while is_host_alive(lost.host_id):
                if (entry := live_host(lost.host_id)) and not entry.stopping:
                    return False
                await trio.sleep(_POLL_SECONDS)  # A stopping host's socket goes before its lock.
            await _reap()
            return True
        return False


def _in_pool(session_id: str) -> SessionCopy | None:
    return copy if (copy := copy_of(session_id)) and copy.job else None


def host_address(session_id: str, host_id: str, socket: str) -> HostAddress:
    return HostAddress(session_id, host_id, _host_dialer(host_id, socket))


def _host_dialer(host_id: str, socket: str) -> Dialer:
    """A dialer that waits for a live host whose socket was deleted to bind again, anywhere."""

    @asynccontextmanager
    async def connect() -> AsyncIterator[trio.abc.Stream]:
        path, give_up = socket, trio.current_time() + _REBIND_SECONDS
        async with AsyncExitStack() as stack:
            while True:
                try:
                    stream = await stack.enter_async_context(socket_dialer(path)())
                    break
                except Unreachable:
                    entry = live_host(host_id)
                    if entry is None or entry.stopping or trio.current_time() > give_up:
                        raise
                path = entry.socket
                await trio.sleep(_POLL_SECONDS)
            yield stream

    return connect


def _saved_row(wanted: str) -> IndexRow:

    known = {provider.id for provider in all_providers(load_config())}
    try:
        rows = [row for row in rows_mentioning(wanted) if row.craze_id]
        return row_to_load(rows, wanted, known=known)
    except NoSavedSession:
        raise no_such_session(wanted) from None


def _with_provider(spec: LaunchSpec) -> LaunchSpec:
    """The flag's provider, else the config's. Like the hub, this ignores `CRAZE_PROVIDER`."""

    config = load_config()
    if spec.provider:
        provider = resolve_provider(spec.provider, config, {}).provider
    elif default := find_provider(config.provider, config):
        provider = default
    else:
        raise Failure(NO_PROVIDER_ADVICE)
    spec = replace(spec, provider=provider.id)
    refuse_launch(provider, spec, environ={})
    return spec


async def _reap() -> None:

    await trio.to_thread.run_sync(reap_dead_hosts, abandon_on_cancel=True)

"""Where sessions are: what a command needs of this machine, or of another, to reach one."""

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
from craze.errors import Failure
from craze.store.config import load_config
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
    """A session that has a host. Its agent may still be starting."""

    session_id: str
    host_id: str
    dialer: Dialer


class NotRunning(Failure):
    """The session is saved, and no host serves it."""

    def __init__(self, session_id: str) -> None:
        super().__init__("the session has ended")
        self.session_id = session_id


class SessionLocator(Protocol):
    """Every method but `confirm_death` raises `Failure`, and can be cancelled."""

    @property
    def flags(self) -> str:
        """What a command line needs to mean this place: nothing, or a space and the flags."""

    async def find(self, wanted: str) -> HostAddress:
        """The running session with this id, whole or in part. Raises `NotRunning` if saved."""

    async def load(self, session_id: str) -> HostAddress:
        """Make sure that a saved session has a host. Cancelling this leaves the host running."""

    async def start(self, directory: str | None, spec: LaunchSpec, title: str) -> HostAddress:
        """A new session with no prompt yet. `directory` is as typed; a provider may be lacking."""

    async def stored_result(self, session_id: str, query: ResultQuery) -> FoundResult:
        """A result of a session that has no host."""

    async def confirm_death(self, lost: HostAddress) -> bool:
        """Whether a host that no longer answers is known to be dead. If so, clear up after it."""


_REBIND_SECONDS = 5
_POLL_SECONDS = 0.05


class LocalLocator:
    """A `Place`. What only a start or a load needs is imported by them."""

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
            raise NotRunning(_saved_row(wanted).craze_id) from None
        return _located(entry.craze_session_id, entry.host_id, entry.socket)

    async def load(self, session_id: str) -> HostAddress:

        row = _saved_row(session_id)
        spec = LaunchSpec(unattended=row.unattended is not None)
        host = await ensure_host(row, env=caller_environment(), spec=spec, reparent=True)
        return _located(host.craze_session_id, host.host_id, host.socket)

    async def start(self, directory: str | None, spec: LaunchSpec, title: str) -> HostAddress:

        spec = _with_provider(spec)
        workspace = self._resolve_directory(directory)
        request = HostRequest(host_id=ids.host_id(), workspace=workspace, spec=spec, title=title)
        line = await spawn_host(request, env=caller_environment(), reparent=True).ready()
        return _located(line.craze_session_id, line.host_id, line.socket)

    async def stored_result(self, session_id: str, query: ResultQuery) -> FoundResult:

        return ResultStore(session_id).find(query)

    async def confirm_death(self, lost: HostAddress) -> bool:
        with suppress(OSError):
            if not is_host_alive(lost.host_id):
                await _reap()
                return True
        return False


def _located(session_id: str, host_id: str, socket: str) -> HostAddress:
    return HostAddress(session_id, host_id, _host_dialer(host_id, socket))


def _host_dialer(host_id: str, socket: str) -> Dialer:
    """A live host whose socket was deleted soon binds again, perhaps at another path."""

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
        raise Failure("no default provider yet; pass --provider cursor, grok, gx or native")
    spec = replace(spec, provider=provider.id)
    refuse_launch(provider, spec, environ={})
    return spec


async def _reap() -> None:

    await trio.to_thread.run_sync(reap_dead_hosts, abandon_on_cancel=True)

"""Bringing a host up in this process: as `craze serve`, or inside a TUI that does not detach."""

import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial

import trio

from actors import ActorGone, StopRequest, open_tasks
from craze import __version__
from craze.client.auto_purge import purge_expired_if_due
from craze.client.transport import Dialer, Unreachable
from craze.errors import Failure
from craze.host.actor import HostConfig, HostHandle, open_host
from craze.host.endpoint import HostEndpoint
from craze.host.family import check_caller_again
from craze.host.index_row import RequestRefused, record_parent_and_labels, row_for
from craze.host.provider_defaults import save_provider_defaults
from craze.host.session_setup import configure_session
from craze.host.stop import HostResources
from craze.host.workspace_setup import follow_moved_repository, make_worktree, prepare_worktree
from craze.server.stop_signals import stop_on_signals
from craze.session.actor import SessionHandle
from craze.session.messages import AppendEvent
from craze.store.claims import Claim, SessionHeld, Unclaimable, claim_session
from craze.store.config import Config, load_config
from craze.store.editor_servers import with_editor_servers
from craze.store.host_logs import record_log_owner
from craze.store.process_groups import reap_dead_hosts
from craze.store.ssh_agent import ssh_agent_through_link
from craze.system.ids import uuid7
from protocol.control.errors import Refusal
from protocol.control.events import Notice, NoticeEvent
from protocol.control.session_info import SessionInfo
from protocol.control.spawn import Holder, HostRequest, ReadyLine

log = logging.getLogger(__name__)


async def serve(request: HostRequest, announce: Callable[[ReadyLine], None]) -> None:
    """Host a session until it is stopped. `announce` is called once, also when the start fails."""
    async with stop_on_signals() as stop:
        with ssh_agent_through_link(request.host_id):
            is_announced = False
            try:
                async with _launch(request, stop, detached=True) as host:
                    is_announced = True
                    announce(_ready_line(host))
                    purge_expired_if_due()
                    await stop.wait()
            except Failure as failure:
                if not is_announced:
                    announce(_refusal_line(failure))
                raise


@asynccontextmanager
async def open_local_host(
    request: HostRequest, environ: Mapping[str, str]
) -> AsyncIterator[Dialer]:
    """Host a session for the length of the block, which reaches it as any client would."""
    stop = StopRequest()
    async with _launch(request, stop, detached=False, environ=environ) as host:

        @asynccontextmanager
        async def dial() -> AsyncIterator[trio.abc.Stream]:
            if stop.made:
                raise Unreachable("the session has ended")
            ours, theirs = map(trio.SocketStream, trio.socket.socketpair())
            async with ours:
                await host.accept(theirs)
                yield ours

        yield dial


@asynccontextmanager
async def _launch(
    request: HostRequest,
    stop: StopRequest,
    *,
    detached: bool,
    environ: Mapping[str, str] | None = None,
) -> AsyncIterator[HostHandle]:
    config = with_editor_servers(load_config())
    prepare = partial(_prepare, request, config, detached=detached, environ=environ)
    async with open_host(prepare, stop) as host, open_tasks() as tasks:
        try:
            check_caller_again(request, host.refs.info.session_id)
            tasks.start_soon(_save_defaults_once_started, request, config, host.refs.session)
            yield host
        finally:
            # Leaving `open_tasks` can wait for a stalled write, and the stop must not.
            host.refs.request_stop("closed")


async def _prepare(
    request: HostRequest,
    config: Config,
    resources: HostResources,
    *,
    detached: bool,
    environ: Mapping[str, str] | None,
) -> HostConfig:
    """Claim the session, make its worktree, configure it and bind its socket, in that order.

    Nothing is undone here. If a step fails, the host's stop releases what `resources` has.
    """
    session_id = row_for(request).craze_id if request.load else request.session_id or uuid7()
    record_log_owner(request.host_id, session_id)
    resources.claim = _claim(session_id, request.host_id, required=detached)
    # A killed host's agent may still be at work in this very session.
    await trio.to_thread.run_sync(reap_dead_hosts)
    # The row is read again under the claim, because the last host wrote it as it left.
    row = row_for(replace(request, load=session_id)) if request.load else None
    if row is None and request.spec.worktree is not None:
        worktree = await make_worktree(request, session_id, config, resources.stop)
        request, resources.remove_unused_worktree = worktree.request, worktree.remove_if_unused
    elif row and row.worktree:
        await follow_moved_repository(session_id, row.cwd)
    await prepare_worktree(request, row, config)

    session, journal_sync = configure_session(
        request,
        config,
        session_id,
        row,
        hosting="detached" if detached else "in terminal",
        environ=environ,
        wakes=resources.fences.commands,
        holds_claim=resources.holds_claim,
    )
    spec = session.launch.spec
    if row is None and not request.session_id:
        await record_parent_and_labels(session_id, spec)
    if detached or config.control_socket:
        resources.endpoint = _bind(request, session.info, required=detached)
    idle_limit = config.host_idle_exit_unattended if spec.unattended else config.host_idle_exit
    return HostConfig(
        session=session,
        journal_sync=journal_sync,
        idle_limit=idle_limit if detached else None,
        notifies=detached,
    )


def _claim(session_id: str, host_id: str, *, required: bool) -> Claim | None:
    """Take the claim. A host in a terminal goes on without one if the disk cannot lock."""
    try:
        return claim_session(session_id, host_id)
    except Unclaimable as failure:
        if required:
            raise
        log.warning("%s", failure)
        return None


def _bind(request: HostRequest, info: SessionInfo, *, required: bool) -> HostEndpoint | None:
    """Open the control socket. Only a host inside a terminal can go on without one."""
    try:
        return HostEndpoint(request, info)
    except Failure as failure:
        if required:
            raise
        log.warning("control socket off: %s", failure)
        return None


def _ready_line(host: HostHandle) -> ReadyLine:
    return ReadyLine(
        ok=True,
        host_id=host.refs.info.host_id,
        socket=host.socket,
        craze_session_id=host.refs.info.session_id,
        craze_version=__version__,
    )


def _refusal_line(failure: Failure) -> ReadyLine:
    line = ReadyLine(ok=False, error=str(failure), refused=isinstance(failure, RequestRefused))
    if isinstance(failure, SessionHeld):
        return replace(line, held=Holder(failure.host_id, failure.session_id, failure.pid or 0))
    return line


async def _save_defaults_once_started(
    request: HostRequest, config: Config, session: SessionHandle
) -> None:
    with suppress(Refusal, ActorGone):  # The session closed first.
        outcome = await session.start.wait()
        if outcome.error is not None:
            return
        try:
            await trio.to_thread.run_sync(save_provider_defaults, request, config, outcome.info)
        except Failure as failure:
            log.warning("%s", failure)
            notice = Notice(str(failure), "config_not_saved")
            await session.ref.tell(AppendEvent(NoticeEvent(notice)))

"""Bringing a host up in this process: as `craze serve`, or inside a TUI that does not detach."""

import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace

import trio

from actors import StopRequest, open_tasks
from craze import __version__
from craze.agents.providers import find_provider
from craze.client.auto_purge import purge_expired_if_due
from craze.client.transport import Dialer, Unreachable
from craze.errors import Failure
from craze.host.actor import Host, HostConfig, open_host
from craze.host.endpoint import HostEndpoint, open_endpoint
from craze.host.index_row import RequestRefused, RowSaver, claim, record_parent_and_labels, row_for
from craze.host.session_setup import plan_session
from craze.host.workspace_setup import follow_moved_repository, in_worktree, record_last_turn
from craze.server.stop_signals import stop_on_signals
from craze.session.messages import AppendEvent
from craze.store.claims import SessionHeld
from craze.store.config import Config, load_config
from craze.store.config_writer import save_setting
from craze.store.host_logs import record_log_owner
from craze.store.model_catalogs import CatalogModel, save_catalog
from craze.store.process_groups import reap_dead_hosts
from craze.store.ssh_agent import ssh_agent_through_link
from craze.system.ids import uuid7
from protocol.control.errors import Refusal
from protocol.control.events import Notice, NoticeEvent
from protocol.control.session_info import SessionInfo
from protocol.control.spawn import Holder, HostRequest, ReadyLine

log = logging.getLogger(__name__)


async def save_provider_defaults(request: HostRequest, config: Config, info: SessionInfo) -> str:
    """Save the provider as the default, and its models for pickers. Returns what went wrong."""
    return await trio.to_thread.run_sync(_remember, request, config, info)


def _remember(request: HostRequest, config: Config, info: SessionInfo) -> str:
    provider = info.provider.name
    if models := [CatalogModel(id=model.id, name=model.name) for model in info.catalogs.models]:
        save_catalog(provider, models)
    if (
        request.remember_provider
        and not request.spec.parent  # An agent's choice is not the user's.
        and config.provider != provider
        and _may_be_default(provider, config)
    ):
        try:
            save_setting("provider", provider)
        except Failure as failure:
            log.warning("%s", failure)
            return str(failure)
    return ""


def _may_be_default(name: str, config: Config) -> bool:
    provider = find_provider(name, config)
    return provider is not None and provider.remembered


log = logging.getLogger(__name__)


async def serve(request: HostRequest, announce: Callable[[ReadyLine], None]) -> None:
    """Host a session until it is stopped. `announce` is called once, also when this fails."""
    async with stop_on_signals() as stop, AsyncExitStack() as stack:
        stack.enter_context(ssh_agent_through_link(request.host_id))
        try:
            _, plan = await stack.enter_async_context(_open(request, stop, detached=True))
        except Failure as failure:
            announce(_refusal_line(failure))
            raise
        announce(_ready_line(plan))
        purge_expired_if_due()
        await stop.wait()


@asynccontextmanager
async def open_local_host(
    request: HostRequest, environ: Mapping[str, str]
) -> AsyncIterator[Dialer]:
    """Host a session for the length of the block, which reaches it as any client would."""
    async with _open(request, StopRequest(), detached=False, environ=environ) as (host, _):

        @asynccontextmanager
        async def dial() -> AsyncIterator[trio.abc.Stream]:
            if host.stop.made:
                raise Unreachable("the session has ended")
            ours, theirs = map(trio.SocketStream, trio.socket.socketpair())
            async with ours:
                await host.accept(theirs)
                yield ours

        yield dial


@asynccontextmanager
async def _open(
    request: HostRequest,
    stop: StopRequest,
    *,
    detached: bool,
    environ: Mapping[str, str] | None = None,
) -> AsyncIterator[tuple[Host, HostConfig]]:
    """Claim, bind, start; and on the way out, the same in reverse."""
    config = load_config()
    session_id = row_for(request).craze_id if request.load else uuid7()
    record_log_owner(request.host_id, session_id)
    async with AsyncExitStack() as stack:
        stack.enter_context(claim(session_id, request.host_id, required=detached))
        # A killed host's agent may still be at work in this very session.
        await trio.to_thread.run_sync(reap_dead_hosts)
        # Read again under the claim: the last holder wrote the row as it left.
        row = row_for(replace(request, load=session_id)) if request.load else None
        if row is None and request.spec.worktree is not None:
            request = await stack.enter_async_context(
                in_worktree(request, session_id, config, stop)
            )
        if row and row.worktree:
            await follow_moved_repository(session_id, row.cwd)
        planned = plan_session(request, config, session_id, row, stoppable=detached)
        if row is None:
            await record_parent_and_labels(session_id, planned.session.launch.spec)
        if planned.session.recording:
            stack.push_async_callback(record_last_turn, planned.session.recording)
        saver = RowSaver(planned.session.info, is_new=row is None)
        session = replace(planned.session, save=saver.save)
        session = replace(session, launch=replace(session.launch, environ=environ))
        unattended = session.launch.spec.unattended
        limit = config.host_idle_exit_unattended if unattended else config.host_idle_exit
        plan = HostConfig(
            session=session,
            keeper=planned.keeper,
            idle_limit=limit if detached else None,
            notifies=detached,
            stop=stop,
        )
        if detached or config.control_socket:
            plan = replace(plan, doorway=_enter_doorway(stack, request, plan))
        host = await stack.enter_async_context(open_host(plan))
        tasks = await stack.enter_async_context(open_tasks())
        tasks.start_soon(_after_start, request, config, host, plan.doorway)
        yield host, plan


def _enter_doorway(
    stack: AsyncExitStack, request: HostRequest, plan: HostConfig
) -> HostEndpoint | None:
    try:
        return stack.enter_context(open_endpoint(request, plan.session.info))
    except Failure as failure:
        if plan.idle_limit is not None:  # A detached host can be reached in no other way.
            raise
        log.warning("control socket off: %s", failure)
        return None


async def _after_start(
    request: HostRequest, config: Config, host: Host, doorway: HostEndpoint | None
) -> None:
    with suppress(Refusal):
        if (outcome := await host.session.start.wait()).error is not None:
            return
        if doorway:
            doorway.announce(ready=True, provider_session_id=outcome.info.provider_session_id)
        if trouble := await save_provider_defaults(request, config, outcome.info):
            await host.session.ref.tell(
                AppendEvent(NoticeEvent(Notice(trouble, "config_not_saved")))
            )


def _ready_line(plan: HostConfig) -> ReadyLine:
    assert plan.doorway
    info, socket = plan.session.info, str(plan.doorway.listener.path)
    return ReadyLine(
        ok=True,
        host_id=info.host_id,
        socket=socket,
        craze_session_id=info.session_id,
        craze_version=__version__,
    )


def _refusal_line(failure: Failure) -> ReadyLine:
    line = ReadyLine(ok=False, error=str(failure), refused=isinstance(failure, RequestRefused))
    if isinstance(failure, SessionHeld):
        return replace(line, held=Holder(failure.host_id, failure.session_id, failure.pid or 0))
    return line

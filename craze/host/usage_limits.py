"""The host's part in usage limits: setting up a fallback, and outlasting its own death.

A limited session keeps its host, which has its environment and its clients, and which goes on by
itself. The deferred record matters only if that host dies: the hub then starts another.
"""

import logging
import time
from dataclasses import replace
from functools import partial

import trio

from actors import Started
from craze.agents.factory import agent_maker
from craze.agents.permission_levels import known_obstacle, needs_restart
from craze.agents.providers import find_provider
from craze.errors import Failure
from craze.host.budget_setup import fallback_ledger
from craze.host.workspace_setup import sandbox_for
from craze.session.actor import SessionHandle
from craze.session.config import SessionConfig
from craze.store.config import Config
from craze.store.deferred import Condition, Deferred, DeferredStore, ReloadSession, limit_id
from protocol.control.launch import LaunchSpec
from protocol.control.session_info import Hold, ProviderName, SessionInfo
from protocol.errors import ExpectedError
from protocol.times import format_time

log = logging.getLogger(__name__)


def fallback_config(config: Config, old: SessionConfig, spec: LaunchSpec) -> SessionConfig:
    """`old`, with the agent that `spec` names. It blocks, and raises `Failure`."""
    if (provider := find_provider(spec.provider, config)) is None:
        raise Failure("there is no such provider")
    if obstacle := known_obstacle(provider, spec):
        raise Failure(obstacle)
    info, sandbox = old.info, None
    if spec.sandbox:  # Each agent needs other files and hosts.
        sandbox = sandbox_for(spec, info.workspace, info.session_id, "", config)
    fresh = replace(old.launch, resume="", handover=None, replay=False, spent=None, agent_bin="")
    return replace(
        old,
        info=replace(info, provider=ProviderName(provider.id, provider.label)),
        launch=replace(fresh, spec=spec, sandbox=sandbox),
        ledger=fallback_ledger(info, provider),
        make_agent=agent_maker(provider, config),
        needs_restart=partial(needs_restart, provider),
        obstacle=partial(known_obstacle, provider),
        limits_by_model=provider.kind == "native",
    )


async def keep_resume_stored(
    started: Started[None], info: SessionInfo, session: SessionHandle
) -> None:
    """Keep a deferred record for as long as the session is limited."""
    started(None)
    record_id = limit_id(info.session_id)
    # Until the agent is ready, the record may be for a turn that an earlier host left.
    await session.ready_agent.wait_past(("", ""))
    if not (DeferredStore().folder / f"{record_id}.json").exists():
        await session.limited.wait_past(None)
    while True:
        hold = session.limited.value
        try:
            await _store_resume(record_id, info, hold)
        except (ExpectedError, ImportError) as error:
            log.warning("if this host dies, only craze recover goes on with its turn: %s", error)
        await session.limited.wait_past(hold)


async def _store_resume(record_id: str, info: SessionInfo, hold: Hold | None) -> None:
    from craze.tasks.deferred.submit import defer

    if hold is None:
        await trio.to_thread.run_sync(DeferredStore().remove, record_id)
        return
    await defer(
        Deferred(
            id=record_id,
            session_id=info.session_id,
            created_at=format_time(time.time()),
            when=Condition(not_before=hold.until, spacing_group=info.provider.name),
            action=ReloadSession(),
        )
    )

"""A session's place of work: its worktree, its sandbox and its checkpoints.

Each is imported only by a host that has it, and at once, so that an upgrade cannot take it away.
"""

import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from actors import StopRequest, open_tasks
from craze.agents.provider import Provider
from craze.errors import Failure
from craze.host.saved import RequestRefused
from craze.store.config import Config
from craze.store.groups import GroupFile
from craze.store.index import read_index
from craze.system.environment import home_directory
from craze.workspace.recording import Recording
from craze.workspace.repository import find_repository, real
from protocol.control.launch import LaunchSpec
from protocol.control.spawn import HostRequest

if TYPE_CHECKING:
    from craze.workspace.sandbox.confinement import Sandbox

_PARTING_SECONDS = 8

log = logging.getLogger(__name__)


@asynccontextmanager
async def in_worktree(
    request: HostRequest, session_id: str, config: Config, stop: StopRequest
) -> AsyncIterator[HostRequest]:
    """`request`, moved into its new worktree. One that was never used goes with the block."""
    from craze.workspace.worktrees.carrying import carry_uncommitted
    from craze.workspace.worktrees.creation import create_worktree
    from craze.workspace.worktrees.removal import remove_if_untouched

    spec = request.spec
    async with _refusing_until(stop):
        worktree, place = await create_worktree(
            request.workspace,
            session_id,
            name=spec.worktree or "",
            base=spec.base,
            setup=config.worktree_setup,
            fill=carry_uncommitted if spec.carry_changes else None,
            watcher=GroupFile(request.host_id),
        )
    made_at = time.time()
    spec = replace(spec, worktree=worktree.name, base="", carry_changes=False)
    try:
        yield replace(request, workspace=str(place), spec=spec)
    finally:
        with trio.move_on_after(_PARTING_SECONDS, shield=True), suppress(Failure):
            if all(row.craze_id != session_id for row in read_index()):
                await remove_if_untouched(worktree, made_at)


def sandbox_for(
    spec: LaunchSpec, workspace: str, provider: Provider, agent_bin: str, config: Config
) -> "Sandbox":
    """Raises `RequestRefused`: an agent that was to be confined never runs unconfined."""
    from craze.agents.sandboxing import policy_for
    from craze.workspace.sandbox.confinement import open_sandbox

    try:
        policy = policy_for(provider, Path(workspace), config, spec.hidden_paths, agent_bin)
        return open_sandbox(policy, provider.state_paths)
    except Failure as failure:
        raise RequestRefused(str(failure)) from None


def recording_for(session_id: str, workspace: str, config: Config) -> Recording | None:
    """A repository that holds the whole home directory is not a project's."""
    repository = find_repository(workspace) if config.checkpoints else None
    if repository is None or real(home_directory()).is_relative_to(repository.root):
        return None
    from craze.workspace.checkpoints.timeline import Timeline

    return Timeline.of(session_id, repository, workspace)


async def record_last_turn(recording: Recording) -> None:
    """For a turn that a stop cut short, once its agent is gone."""
    with trio.move_on_after(_PARTING_SECONDS, shield=True):
        try:
            await recording.end()
        except Failure as failure:
            log.warning("no checkpoint: %s", failure)


@asynccontextmanager
async def _refusing_until(stop: StopRequest) -> AsyncIterator[None]:
    async def refuse() -> None:
        await stop.wait()
        raise Failure("stopped while its worktree was being made")

    try:
        async with open_tasks() as tasks:
            tasks.start_soon(refuse)
            yield
    except Failure as failure:
        raise RequestRefused(str(failure)) from None

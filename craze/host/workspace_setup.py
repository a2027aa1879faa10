"""Setting up a session's workspace: its worktree, its sandbox and its checkpoints.

Only a host that uses one of these imports it. It does so as it starts, because an upgrade of craze
may replace the modules while the host runs.
"""

import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from actors import StopRequest, move_on_when, open_supervisor
from craze.agents.known_keys import key_redactor
from craze.agents.providers import resolve_provider
from craze.errors import Failure
from craze.host.index_row import RequestRefused, restored_spec
from craze.store.config import Config
from craze.store.index import saved_row
from craze.store.index_rules import IndexRow
from craze.store.process_groups import GroupFile
from craze.system.environment import home_directory
from craze.workspace.checkpoints.interface import Checkpointer
from craze.workspace.repository import find_repository, real_path
from craze.workspace.shell import Confine
from craze.workspace.worktrees.ports import prepare_for_session
from protocol.control.launch import LaunchSpec
from protocol.control.spawn import HostRequest
from protocol.frozen import frozen

if TYPE_CHECKING:
    from craze.workspace.sandbox.confinement import Sandbox


@frozen
class NewWorktree:
    request: HostRequest
    """The request, with the worktree as its workspace."""
    remove_if_unused: Callable[[], Awaitable[None]]
    """Removes the worktree if its session was never saved and its files were never touched."""


async def make_worktree(
    request: HostRequest, session_id: str, config: Config, stop: StopRequest
) -> NewWorktree:
    """Make the requested worktree. Raises `RequestRefused`, also if `stop` is made."""
    from craze.workspace.checkpoints.earlier_turn import copy_turn
    from craze.workspace.worktrees.copy_changes import copy_uncommitted
    from craze.workspace.worktrees.creation import create_worktree
    from craze.workspace.worktrees.removal import remove_if_untouched

    spec = request.spec
    fill = partial(copy_turn, spec.carry_turn) if spec.carry_turn else copy_uncommitted

    @asynccontextmanager
    async def confined(path: Path) -> AsyncIterator[Confine]:
        source = find_repository(request.workspace) if spec.carry_changes else None
        read = (str(source.root),) if source else ()  # Setup commands copy from `CRAZE_SOURCE`.
        sandbox = sandbox_for(spec, str(path), session_id, request.agent_bin, config, read)
        async with open_supervisor() as children:
            await children.start("sandbox proxy", sandbox.serve)
            yield sandbox.confine

    is_sandboxed = _is_sandboxed(spec, config)
    async with _refusing_on_stop(stop, config):
        worktree, workspace = await create_worktree(
            request.workspace,
            session_id,
            name=spec.worktree or "",
            suggestion=request.suggested_name,
            base=spec.base,
            start_commit=request.start_commit,
            with_included=not request.without_included,
            setup=config.worktree_setup,
            fill=fill if spec.carry_changes else None,
            watcher=GroupFile(request.host_id),
            confined=confined if is_sandboxed and await _has_agents_files(request) else None,
        )
    made_at = time.time()
    spec = replace(spec, worktree=worktree.name, base="", carry_changes=False, carry_turn=None)

    async def remove_if_unused() -> None:
        with suppress(Failure):
            if await trio.to_thread.run_sync(saved_row, session_id) is None:
                await remove_if_untouched(worktree, made_at)

    return NewWorktree(replace(request, workspace=str(workspace), spec=spec), remove_if_unused)


async def prepare_worktree(request: HostRequest, row: IndexRow | None, config: Config) -> None:
    """Update the record of the worktree that the session is about to work in, if there is one."""
    spec = restored_spec(row.saved_launch, request.spec) if row else request.spec
    await prepare_for_session(
        row.cwd if row else request.workspace,
        is_sandboxed=_is_sandboxed(spec, config),
    )


async def follow_moved_repository(session_id: str, workspace: str) -> None:
    """Move a session's checkpoints if its repository has moved.

    Repairing another session's worktree repairs this one's too, but not its checkpoints.
    """
    from craze.workspace.checkpoints.relocation import move_checkpoints
    from craze.workspace.worktrees.record import worktree_of

    with suppress(Failure):  # The first turn says what is wrong with its checkpoints.
        worktree, repository = worktree_of(session_id), find_repository(workspace)
        if worktree and repository and worktree.git_dir == str(repository.common_dir):
            await move_checkpoints(session_id, workspace)


def _is_sandboxed(spec: LaunchSpec, config: Config) -> bool:
    return config.sandbox.enabled if spec.sandbox is None else spec.sandbox


async def _has_agents_files(request: HostRequest) -> bool:
    """Whether the new worktree starts from files that an agent may have written."""
    from craze.workspace.git import Git
    from craze.workspace.worktrees.record import BRANCH_PREFIX

    if request.spec.carry_changes:
        return True
    if (source := find_repository(request.workspace)) is None:
        return False
    git = Git(source.root)
    start = await git.commit_of(request.start_commit or request.spec.base or "HEAD")
    not_by_agents = (f"--exclude={BRANCH_PREFIX}*", "--branches", f"--exclude=*/{BRANCH_PREFIX}*")
    unmerged = ("rev-list", "-1", start, "--not", *not_by_agents, "--remotes", "--tags")
    return bool(start and await git.run(*unmerged))


def sandbox_for(
    spec: LaunchSpec,
    workspace: str,
    session_id: str,
    agent_bin: str,
    config: Config,
    read: tuple[str, ...] = (),
) -> "Sandbox":
    """Open the sandbox or raise `RequestRefused`: there is no falling back to no sandbox."""
    from craze.agents.sandbox import sandbox_request
    from craze.workspace.sandbox.confinement import open_sandbox

    try:
        provider = resolve_provider(spec.provider, config).provider
        return open_sandbox(
            sandbox_request(
                provider,
                Path(workspace),
                config,
                spec,
                session_id=session_id,
                agent_bin=agent_bin,
                read=read,
            )
        )
    except Failure as failure:
        raise RequestRefused(str(failure)) from None


def with_branch_sync(
    checkpointer: Checkpointer | None, sandbox: "Sandbox | None"
) -> Checkpointer | None:
    """Make each checkpoint also copy a sandboxed worktree's branch to the repository."""
    if sandbox is None or sandbox.git is None:
        return checkpointer
    from craze.workspace.sandbox.branch_sync import BranchSyncCheckpointer

    return BranchSyncCheckpointer(sandbox, checkpointer)


def checkpointer_for(
    session_id: str, workspace: str, config: Config, *, is_load: bool, call_delay: float | None
) -> Checkpointer | None:
    """The session's checkpointer, or None if it keeps no checkpoints."""
    repository = find_repository(workspace)
    # A repository that holds the whole home directory is not a project's.
    if repository and real_path(home_directory()).is_relative_to(repository.root):
        repository = None
    if not (config.checkpoints and (repository or is_load)):
        return None
    from craze.workspace.checkpoints.checkpointer import GitCheckpointer

    return GitCheckpointer.of(session_id, repository, workspace, call_delay=call_delay)


@asynccontextmanager
async def _refusing_on_stop(stop: StopRequest, config: Config) -> AsyncIterator[None]:
    """Turn a stop, or a failure of the block, into `RequestRefused`."""
    try:
        async with move_on_when(stop.wait) as scope:
            yield
        if scope.cancelled_caught:
            raise Failure("stopped while its worktree was being made")
    except Failure as failure:  # Its text may end with a setup command's output, and so a key.
        redactor = key_redactor(config, os.environ)
        raise RequestRefused(redactor.text(str(failure))) from None

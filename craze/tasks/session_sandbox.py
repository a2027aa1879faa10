"""Running commands for a session outside its host, in a sandbox if its code needs one."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from actors import open_supervisor
from craze.errors import Failure
from craze.fleet.sessions import KnownSession
from craze.store.callers import current_rights
from craze.store.config import load_config
from craze.store.index import saved_row
from craze.store.process_groups import GroupFile
from craze.system.ids import host_id
from craze.workspace.landing.commits import hook_folders, user_hooks_path, user_identity
from craze.workspace.landing.worktree_shell import WorktreeShell, has_had_sandbox
from craze.workspace.repository import real_path
from craze.workspace.sandbox.confinement import Sandbox, open_sandbox
from craze.workspace.sandbox.needs import ProviderNeeds
from craze.workspace.sandbox.policy_builder import SandboxRequest
from craze.workspace.worktrees.ports import port_variables
from craze.workspace.worktrees.record import Worktree, admin_dir, worktree_of
from protocol.control.launch import LaunchSpec


@asynccontextmanager
async def open_shell(session: KnownSession, worktree: Worktree) -> AsyncIterator[WorktreeShell]:
    """Run commands in the worktree as the session would. Raises `Failure`."""
    root, git_dir = Path(worktree.path), admin_dir(Path(worktree.git_dir), worktree)
    assert git_dir
    hooks_path, identity = await user_hooks_path(worktree), await user_identity(root)
    async with open_sandbox_of(session, root, hook_folders(hooks_path)) as sandbox:
        yield WorktreeShell(
            worktree=worktree,
            git_dir=git_dir,
            sandbox=sandbox,
            variables=port_variables(worktree),
            identity=identity,
            hooks_path=hooks_path,
            watcher=GroupFile(host_id()),
        )


@asynccontextmanager
async def open_sandbox_of(
    session: KnownSession, directory: Path, readable: tuple[str, ...] = ()
) -> AsyncIterator[Sandbox | None]:
    """A sandbox around `directory`, or None unless `needs_sandbox`. Raises `Failure`.

    No agent runs in it, so it lets in neither the provider's login nor its keys.
    """
    if not needs_sandbox(session):
        yield None
        return
    config, spec = load_config(), saved_launch(session)
    request = SandboxRequest(
        workspace=real_path(directory),
        config=config.sandbox,
        needs=ProviderNeeds(read=readable),
        session_id=session.id,
        hidden=spec.hidden_paths,
        hosts=spec.allowed_hosts,
    )
    try:
        sandbox = await trio.to_thread.run_sync(open_sandbox, request)
    except Failure as failure:
        if is_sandboxed(session):
            raise
        advice = "`[sandbox] remote_work = false` runs another machine's work here without one"
        raise Failure(f"{failure}; {advice}") from None
    async with open_supervisor() as children:
        await children.start("sandbox proxy", sandbox.serve)
        yield sandbox


async def try_sandbox(session: KnownSession) -> None:
    """Raise `Failure` if the session needs a sandbox and none can start. No worktree is touched."""
    with tempfile.TemporaryDirectory() as folder:
        async with open_sandbox_of(session, Path(folder)):
            pass


def sandbox_advice(session: KnownSession) -> str:
    """What to add when a command fails in the sandbox, where a hidden file just seems missing."""
    as_what = "as another machine's work, " if session.copy else ""
    return (
        f"{as_what}it ran in a sandbox, which hides your home directory and your own checkout; "
        "`read` under [sandbox] in the config lets a path in"
    )


def needs_sandbox(session: KnownSession) -> bool:
    """Whether the session's code must be confined here, as another machine's is by default."""
    return bool(session.copy and load_config().sandbox.remote_work) or is_sandboxed(session)


def is_sandboxed(session: KnownSession) -> bool:
    """Whether the session has a sandbox, or would get one at its next load."""
    if session.copy:
        return session.copy.is_sandboxed or load_config().sandbox.enabled
    worktree = worktree_of(session.id)
    # Another session may have worked there in a sandbox. Only `--no-sandbox` lifts that.
    is_wanted = load_config().sandbox.enabled or bool(worktree and has_had_sandbox(worktree))
    by_default = is_wanted and saved_launch(session).sandbox is None
    return bool(current_rights(session.id).sandbox or by_default)


def saved_launch(session: KnownSession) -> LaunchSpec:
    if session.copy:
        return session.copy.launch
    return row.saved_launch if (row := saved_row(session.id)) else LaunchSpec()

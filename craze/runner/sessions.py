"""Finding, starting and stopping an assignment's session. Its host outlives the runner."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import psutil
import trio

from craze.client.reopen import ensure_host
from craze.client.session import RemoteSession, open_session
from craze.client.spawn import HostRefused, spawn_host
from craze.client.transport import socket_dialer
from craze.errors import Failure
from craze.forge.profiles import Profile
from craze.runner.context import RunnerContext
from craze.runner.record import Assignment
from craze.store.claims import SessionHeld, claim_session
from craze.store.index import saved_row
from craze.store.index_rules import IndexRow
from craze.store.registry import HostEntry, live_hosts
from craze.system import ids
from craze.system.environment import caller_environment
from craze.workspace.sandbox.package_registries import PACKAGE_REGISTRIES
from craze.workspace.worktrees.record import Worktree, sessions_with_worktrees, worktree_of
from craze.workspace.worktrees.removal import discard
from protocol.control.commands import Stop
from protocol.control.launch import LaunchSpec
from protocol.control.queries import GetState
from protocol.control.spawn import HostRequest
from protocol.errors import ExpectedError

_LOOK_SECONDS = 0.25
_STOP_SECONDS = 30


class NoSession(Failure):
    """It cannot be started or loaded, and trying again would not help."""


class SessionGone(NoSession):
    """Its user has deleted it."""


def launch_spec(profile: Profile) -> LaunchSpec:
    return LaunchSpec(
        provider=profile.provider,
        model=profile.model,
        profile=profile.level,
        sandbox=profile.sandbox,
        allowed_hosts=PACKAGE_REGISTRIES,
        unattended=True,
    )


def worktree_for(services: RunnerContext, assignment: Assignment) -> Worktree | None:
    """Its name is unique, so it leads to a session that a killed runner had no time to note."""
    wanted = assignment.worktree, str(services.clone.common_dir)
    for session_id in sessions_with_worktrees():
        with suppress(Failure):
            if (found := worktree_of(session_id)) and (found.name, found.git_dir) == wanted:
                return found
    return None


def host_of(session_id: str) -> HostEntry | None:
    hosts = (each for each in live_hosts() if session_id and each.craze_session_id == session_id)
    return next(hosts, None)


def row_of(session_id: str) -> IndexRow | None:
    return saved_row(session_id)


@asynccontextmanager
async def open_assigned(
    services: RunnerContext, assignment: Assignment, grant: Mapping[str, str]
) -> AsyncIterator[RemoteSession]:
    """The session, once it is at rest. A host that this starts has `grant` in its environment."""
    socket = await _socket(services, assignment, {**caller_environment(), **grant})
    async with open_session(socket_dialer(socket), "cli") as session:
        await come_to_rest(session)
        yield session


async def come_to_rest(session: RemoteSession) -> None:
    while True:
        state = await session.call(GetState())
        if state.start_failed:
            await session.call(Stop())
            raise NoSession(f"the agent did not start: {state.err}")
        is_busy = state.turn or state.foreign_turn or state.queue
        if state.activity in ("idle", "error") and not is_busy:
            return
        await trio.sleep(_LOOK_SECONDS)


def is_as_assigned(session_id: str, grant: Mapping[str, str]) -> bool:
    """False if somebody else, or the first release, loaded the session, or the proxy has moved."""
    if (row := row_of(session_id)) and row.saved_launch.allowed_hosts is None:
        return False
    with suppress(psutil.Error):
        if host := host_of(session_id):
            return grant.items() <= psutil.Process(host.pid).environ().items()
    return True


async def stop_session(session_id: str) -> None:
    """This ends its turn and its agent. The worktree stays."""
    with trio.move_on_after(_STOP_SECONDS):
        while host := host_of(session_id):
            with suppress(ExpectedError):
                async with open_session(socket_dialer(host.socket), "cli", redial_pauses=()) as it:
                    await it.call(Stop())
            await trio.sleep(_LOOK_SECONDS)


async def _socket(services: RunnerContext, assignment: Assignment, env: Mapping[str, str]) -> str:
    while True:
        if worktree := worktree_for(services, assignment):
            if socket := await _revive(services, assignment, worktree, env):
                return socket
            await trio.sleep(_LOOK_SECONDS)
        elif assignment.session:
            raise SessionGone("the one that had this issue was purged")
        else:
            try:
                return await _start(services, assignment, env)
            except HostRefused as refusal:  # A killed runner's host may have got there first.
                if not worktree_for(services, assignment):
                    raise NoSession(str(refusal)) from None


async def _revive(
    services: RunnerContext, assignment: Assignment, worktree: Worktree, env: Mapping[str, str]
) -> str:
    """A socket, or nothing if it is too soon to say."""
    if host := host_of(worktree.session_id):
        return "" if host.stopping else host.socket
    if row := row_of(worktree.session_id):
        try:
            return (await ensure_host(row, env=env, spec=_limits(services), reparent=True)).socket
        except HostRefused as refusal:
            raise NoSession(str(refusal)) from None
    with suppress(SessionHeld), claim_session(worktree.session_id, ids.host_id()):
        if assignment.session:
            raise SessionGone("the one that had this issue was deleted")
        await discard(worktree)  # Its host died before there was a session to save.
    return ""


def _limits(services: RunnerContext) -> LaunchSpec:
    profile = services.profile
    return LaunchSpec(
        profile=profile.level,
        sandbox=profile.sandbox or None,
        allowed_hosts=PACKAGE_REGISTRIES,
        unattended=True,
    )


async def _start(services: RunnerContext, assignment: Assignment, env: Mapping[str, str]) -> str:
    spec = launch_spec(services.profile)
    request = HostRequest(
        host_id=ids.host_id(),
        workspace=services.profile.directory,
        spec=replace(
            spec,
            worktree=assignment.worktree,
            base=assignment.base,
            labels=("runner",),
            private_history=True,
        ),
        title=f"#{assignment.issue} {assignment.title}",
    )
    return (await spawn_host(request, env=env, reparent=True).ready()).socket

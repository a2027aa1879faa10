"""Finds, starts and stops an assignment's session, whose host outlives the runner."""

import shlex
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
from craze.fleet.sessions import KnownSession, read_fleet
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
from protocol.control.results import Check
from protocol.control.spawn import HostRequest
from protocol.errors import ExpectedError

_POLL_SECONDS = 0.25
_STOP_SECONDS = 30


class SessionUnavailable(Failure):
    """The session cannot be started or loaded, and trying again would not help."""


class SessionGone(SessionUnavailable):
    """The user has deleted the session."""


def launch_spec(profile: Profile) -> LaunchSpec:
    return LaunchSpec(
        provider=profile.provider,
        model=profile.model,
        profile=profile.level,
        sandbox=profile.sandbox,
        allowed_hosts=PACKAGE_REGISTRIES,
        unattended=True,
    )


def check_of(profile: Profile, *, alone: bool = False) -> Check | None:
    """The profile's check as a session takes it, which is on one line."""
    if not (command := profile.check.strip()) or profile.level == "read-only":
        return None
    if not command.isprintable():
        escaped = command.replace("\\", "\\\\").replace("\n", "\\n").replace("\t", "\\t")
        command = f'eval "$(printf %b {shlex.quote(escaped)})"'
    return Check(command, alone=alone)


def known_session(session_id: str) -> KnownSession:
    if (session := read_fleet().get(session_id)) is None:
        raise SessionGone("the one that had this issue was purged")
    return session


def worktree_for(context: RunnerContext, assignment: Assignment) -> Worktree | None:
    """Find the worktree by its unique name, even if a killed runner never saved its session."""
    wanted = assignment.worktree, str(context.clone.common_dir)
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
    context: RunnerContext, assignment: Assignment, grant: Mapping[str, str]
) -> AsyncIterator[RemoteSession]:
    """Connect to the session, starting it if need be, and yield it once it is idle.

    A host that this starts gets `grant`, the proxy's address and token, in its environment.
    """
    socket = await _find_or_start_host(context, assignment, {**caller_environment(), **grant})
    async with open_session(socket_dialer(socket), "cli") as session:
        await _wait_until_idle(session)
        yield session


async def _wait_until_idle(session: RemoteSession) -> None:
    while True:
        state = await session.call(GetState())
        if state.start_failed:
            await session.call(Stop())
            raise SessionUnavailable(f"the agent did not start: {state.err}")
        is_busy = state.turn or state.foreign_turn or state.queue
        if state.activity in ("idle", "error") and not is_busy:
            return
        await trio.sleep(_POLL_SECONDS)


def has_runner_settings(session_id: str, grant: Mapping[str, str]) -> bool:
    """Whether the running host has the runner's sandbox rules and the proxy's current address.

    It does not if somebody else, or the first release, loaded the session, or if the port has
    changed.
    """
    if (row := row_of(session_id)) and row.saved_launch.allowed_hosts is None:
        return False
    with suppress(psutil.Error):
        if host := host_of(session_id):
            return grant.items() <= psutil.Process(host.pid).environ().items()
    return True


async def stop_session(session_id: str) -> None:
    """Stop the session's host, which ends its turn and its agent. The worktree stays."""
    with trio.move_on_after(_STOP_SECONDS):
        while host := host_of(session_id):
            with suppress(ExpectedError):
                async with open_session(
                    socket_dialer(host.socket), "cli", redial_pauses=()
                ) as session:
                    await session.call(Stop())
            await trio.sleep(_POLL_SECONDS)


async def _find_or_start_host(
    context: RunnerContext, assignment: Assignment, env: Mapping[str, str]
) -> str:
    while True:
        if worktree := worktree_for(context, assignment):
            if socket := await _reopen(context, assignment, worktree, env):
                return socket
            await trio.sleep(_POLL_SECONDS)
        elif assignment.session:
            raise SessionGone("the one that had this issue was purged")
        else:
            try:
                return await _start_host(context, assignment, env)
            except HostRefused as refusal:  # A killed runner's host may have got there first.
                if not worktree_for(context, assignment):
                    raise SessionUnavailable(str(refusal)) from None


async def _reopen(
    context: RunnerContext, assignment: Assignment, worktree: Worktree, env: Mapping[str, str]
) -> str | None:
    """The socket of the worktree's session, loaded if need be. None means to ask again soon."""
    if host := host_of(worktree.session_id):
        return None if host.stopping else host.socket
    if row := row_of(worktree.session_id):
        try:
            return (
                await ensure_host(row, env=env, spec=_enforced_spec(context), reparent=True)
            ).socket
        except HostRefused as refusal:
            raise SessionUnavailable(str(refusal)) from None
    with suppress(SessionHeld), claim_session(worktree.session_id, ids.host_id()):
        if assignment.session:
            raise SessionGone("the one that had this issue was deleted")
        await discard(worktree)  # Its host died before there was a session to save.
    return None


def _enforced_spec(context: RunnerContext) -> LaunchSpec:
    """The settings that the profile imposes on a session when it is loaded again."""
    profile = context.profile
    return LaunchSpec(
        profile=profile.level,
        sandbox=profile.sandbox or None,
        allowed_hosts=PACKAGE_REGISTRIES,
        unattended=True,
    )


async def _start_host(
    context: RunnerContext, assignment: Assignment, env: Mapping[str, str]
) -> str:
    spec = launch_spec(context.profile)
    request = HostRequest(
        host_id=ids.host_id(),
        workspace=context.profile.directory,
        spec=replace(
            spec,
            worktree=assignment.worktree,
            base=assignment.start or assignment.base,
            labels=("runner",),
            private_history=True,
        ),
        title=f"#{assignment.issue} {assignment.title}",
        without_included=True,
    )
    return (await spawn_host(request, env=env, reparent=True).ready()).socket

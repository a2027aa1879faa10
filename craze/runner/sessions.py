"""Finds, starts and stops an assignment's session, whose host outlives the runner."""

import shlex
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil
import trio

from craze.client.pools.sessions import stop_in_job
from craze.client.reopen import ensure_host
from craze.client.session import RemoteSession, open_session
from craze.client.spawn import HostRefused, spawn_host
from craze.client.transport import Dialer, socket_dialer
from craze.errors import Failure
from craze.fleet.sessions import KnownSession, read_fleet
from craze.forge.profiles import Profile
from craze.runner import in_pool
from craze.runner.context import RunnerContext
from craze.runner.record import Assignment
from craze.store.claims import SessionHeld, claim_session
from craze.store.copies import copy_of
from craze.store.index import saved_row
from craze.store.index_rules import IndexRow
from craze.store.journal_reader import find_journal
from craze.store.registry import HostEntry, live_hosts
from craze.store.runs import journals_of
from craze.store.session_metadata import deletion_advice
from craze.system import ids
from craze.system.environment import caller_environment
from craze.tasks.bring_home import exchange_with_copy, lock_copy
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


def is_running(session_id: str) -> bool:
    """Whether the session has a host, or a job that may have one."""
    copy = copy_of(session_id)
    return not copy.is_gone if copy else host_of(session_id) is not None


def latest_journal(session_id: str) -> Path | None:
    if copy := copy_of(session_id):
        return next(reversed(journals_of(copy.workspace, session_id)), None)
    row = row_of(session_id)
    return find_journal(row.cwd, row.incarnation) if row else None


@asynccontextmanager
async def open_assigned(
    context: RunnerContext, assignment: Assignment, grant: Mapping[str, str]
) -> AsyncIterator[RemoteSession]:
    """Connect to the session, starting it if need be, and yield it once it is idle.

    A host that this starts gets `grant`, the proxy's address and token, in its environment.
    """
    dialer = await _dial_in_pool(context, assignment) or socket_dialer(
        await _find_or_start_host(context, assignment, {**caller_environment(), **grant})
    )
    async with open_session(dialer, "cli") as session:
        await _wait_until_idle(session)
        if copy_of(session_id := session.row.session_id):
            with await lock_copy(session_id):
                await exchange_with_copy(session_id, lambda _: None)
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
    if copy_of(session_id):
        await stop_in_job(session_id)
    with trio.move_on_after(_STOP_SECONDS):
        while host := host_of(session_id):
            with suppress(ExpectedError):
                async with open_session(
                    socket_dialer(host.socket), "cli", redial_pauses=()
                ) as session:
                    await session.call(Stop())
            await trio.sleep(_POLL_SECONDS)


async def _dial_in_pool(context: RunnerContext, assignment: Assignment) -> Dialer | None:
    """None if the session is one of this machine. It stays where it began, whatever the flags."""
    while True:
        if record := in_pool.waiting_start(context, assignment):
            if why := await in_pool.await_start(record):
                raise SessionUnavailable(why)
        elif worktree := worktree_for(context, assignment):
            if not copy_of(worktree.session_id):
                return None
            if deletion_advice(worktree.session_id):
                raise SessionGone("the one that had this issue was deleted")
            return (await in_pool.host_in_job(worktree.session_id)).dialer
        elif assignment.session or not context.pool:
            return None
        else:
            await in_pool.submit(context, _new_spec(context, assignment), _title(assignment))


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


def _new_spec(context: RunnerContext, assignment: Assignment) -> LaunchSpec:
    return replace(
        launch_spec(context.profile),
        worktree=assignment.worktree,
        base=assignment.start or assignment.base,
        labels=("runner",),
        private_history=True,
    )


def _title(assignment: Assignment) -> str:
    return f"#{assignment.issue} {assignment.title}"


async def _start_host(
    context: RunnerContext, assignment: Assignment, env: Mapping[str, str]
) -> str:
    request = HostRequest(
        host_id=ids.host_id(),
        workspace=context.profile.directory,
        spec=_new_spec(context, assignment),
        title=_title(assignment),
        without_included=True,
    )
    return (await spawn_host(request, env=env, reparent=True).ready()).socket

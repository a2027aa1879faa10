"""What a command needs before it touches a session's work: the worktree, a lock, an idle agent."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from craze.client.find import running_sessions
from craze.errors import Failure
from craze.fleet.host_calls import roster_row
from craze.fleet.sessions import KnownSession
from craze.store.callers import own_session_id
from craze.store.landings import work_lock_path
from craze.store.paths import display_path
from craze.system.ids import short_id
from craze.system.locks import Lock, LockFailed, read_holder, take_lock
from craze.workspace.landing.blocked import Blocked
from craze.workspace.repository import find_repository
from craze.workspace.worktrees.record import Worktree, admin_dir, worktree_of
from craze.workspace.worktrees.target import TargetBranch, target_of

OnProgress: TypeAlias = Callable[[str], object]
"""Hears a few words on each step as it begins."""
_UNANNOUNCED_WAIT_SECONDS = 0.1


def worktree_to_work_in(session: KnownSession) -> Worktree:
    """Raises `Blocked`."""
    if session.is_deleted:
        raise Blocked("error", f"it is deleted; `craze restore {session.short}` brings it back")
    if (worktree := worktree_of(session.id)) is None:
        raise Blocked("no_worktree", "it has no worktree of its own")
    checkout = find_repository(worktree.path)
    if not (checkout and checkout.git_dir == admin_dir(Path(worktree.git_dir), worktree)):
        text = f"its worktree {display_path(worktree.path)} is gone, or cut off from its repository"
        raise Blocked("no_worktree", text)
    return worktree


async def find_target(worktree: Worktree, into: str = "") -> TargetBranch:
    """As `target_of`, but raises `Blocked`."""
    try:
        return await target_of(worktree, into)
    except Failure as failure:
        raise Blocked("no_target", str(failure)) from None


async def wait_for_lock(name: str, session: KnownSession, report: OnProgress) -> Lock:
    """Take the lock `name` on behalf of `session`, and say so if that means waiting."""
    path = work_lock_path(name)
    try:
        lock = await take_lock(path, within=_UNANNOUNCED_WAIT_SECONDS)
    except LockFailed:
        pid, holder = read_holder(path)
        if holder and holder == own_session_id():
            raise Blocked("busy", "another craze is waiting for this very turn to end") from None
        who = "this craze" if pid == os.getpid() else f"another craze (pid {pid or '?'})"
        report(f"waiting for {who} to finish with {short_id(holder)}")
        lock = await take_lock(path)
    lock.sign(session.id)
    return lock


def is_caller(session: KnownSession) -> bool:
    """Whether the session's own agent is running this command."""
    return session.id == own_session_id()


async def require_idle(session: KnownSession) -> None:
    """Raises `Blocked` while the agent may be writing. An agent that asks is waiting for us."""
    if is_caller(session):
        return
    if (row := await roster_row(_with_present_host(session))) is None:
        return
    if (state := row.session) is None:
        raise Blocked("busy", "its host is starting, or does not answer")
    if state.pending_asks:
        raise Blocked("needs_input", "it is waiting for an answer; `craze asks` shows the question")
    if state.activity == "working" or state.foreign_turn:
        raise Blocked(
            "busy", f"it is in the middle of a turn; `craze wait {session.short}` follows it"
        )


def _with_present_host(session: KnownSession) -> KnownSession:
    host = next((each for each in running_sessions() if each.craze_session_id == session.id), None)
    return replace(session, host=host)

"""Deletes and restores sessions, and has the steps that a purge shares with a deletion.

Each holds the session's claim, so that no host runs it meanwhile. Each can be repeated if it was
cut short.
"""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, suppress
from typing import TypeAlias

import trio

from craze.client.find import running_sessions
from craze.errors import Failure
from craze.fleet.host_calls import ask_host
from craze.fleet.sessions import Fleet, KnownSession, described
from craze.store.callers import own_session_id
from craze.store.claims import Claim, SessionHeld, claim_session
from craze.store.deferred import DeferredStore
from craze.store.fleet_events import post_deletion
from craze.store.index import remove_sessions, restore_rows
from craze.store.index_rules import IndexRow
from craze.store.metadata_rules import ancestors
from craze.store.registry import HostEntry
from craze.store.session_metadata import deleted_rows, mark_deleted, mark_restored, read_metadata
from craze.system.ids import host_id
from protocol.control.commands import Stop
from protocol.control.errors import Refusal
from protocol.errors import ExpectedError
from protocol.times import format_time

STOP_SECONDS = 60
_POLL_SECONDS = 0.05
_BATCH = 100
"""How many sessions are claimed at once. Each claim is an open file, and macOS allows 256."""

OnRefused: TypeAlias = Callable[[Failure], object]
_Step: TypeAlias = Callable[[KnownSession], Awaitable[None]]


def with_descendants(fleet: Fleet, named: Sequence[KnownSession]) -> list[KnownSession]:
    """List these sessions and their descendants, each once, children before parents."""
    below = [child for session in named for child in fleet.descendants_of(session.id)]
    return deepest_first(fleet, [*named, *below])


def deepest_first(fleet: Fleet, sessions: Sequence[KnownSession]) -> list[KnownSession]:
    """Sort children before their parents.

    At the same depth a worktree's owner comes last, since the others may work in its worktree.
    """

    def order(session: KnownSession) -> tuple[int, bool]:
        depth = len(ancestors(fleet.all_metadata, session.id))
        return -depth, any(row.worktree for row in session.rows)

    return sorted({session.id: session for session in sessions}.values(), key=order)


async def remove_in_batches(
    fleet: Fleet,
    sessions: Sequence[KnownSession],
    on_refused: OnRefused,
    finish: Callable[[Sequence[KnownSession]], Awaitable[None]],
    *,
    check: _Step | None = None,
    begin: _Step | None = None,
) -> None:
    """Call `check` on each session, stop and claim it, and call `begin`; then call `finish`.

    `finish` rewrites the index, so it takes a batch at once. A failure in an earlier step goes to
    `on_refused`, and only that session and its ancestors are left out.
    """
    gone, caller = set[str](), own_session_id()
    for start in range(0, len(sessions), _BATCH):
        batch = []
        with ExitStack() as claims:
            for session in sessions[start : start + _BATCH]:
                try:
                    _refuse_unless_removable(fleet, session, gone, caller)
                    if check:
                        await check(session)
                    claims.enter_context(await stopped_and_claimed(session))
                    if begin:
                        await begin(session)
                except ExpectedError as failure:
                    on_refused(Failure(str(failure)))
                else:
                    batch.append(session)
                    gone.add(session.id)
            if batch:
                await finish(batch)


async def delete_sessions(
    fleet: Fleet,
    sessions: Sequence[KnownSession],
    on_deleted: Callable[[KnownSession, bool], Awaitable[object]],
    on_refused: OnRefused,
) -> None:
    """Stop and hide sessions. `on_deleted` gets False for one that was deleted already."""

    by_id, new_titles = {each.id: each for each in sessions}, dict[str, str]()

    def keep(session_id: str, rows: list[IndexRow]) -> None:
        session = by_id[session_id]
        if rows or session.copy or session_id in fleet.waiting or fleet.runs_of(session):
            is_new = mark_deleted(session_id, format_time(time.time()), rows)
        else:  # Nothing is left to hide, as after a purge, and nothing would ever remove a mark.
            is_new = not session.is_deleted
        if is_new:
            new_titles[session_id] = rows[0].title if rows else ""

    async def finish(batch: Sequence[KnownSession]) -> None:
        for session in batch:
            DeferredStore().withdraw(session.id)
        remove_sessions([session.id for session in batch], keep=keep)
        for session in batch:
            if session.id in new_titles:
                post_deletion(session.id, new_titles[session.id])
            await on_deleted(session, session.id in new_titles)

    await remove_in_batches(fleet, sessions, on_refused, finish)


async def restore_session(session: KnownSession) -> bool:
    """Undo a deletion, without starting the session. Return False if it was not deleted."""
    if not session.is_deleted:
        return False
    with await _claimed(session, stop=None):
        if rows := [row for row in deleted_rows(session.id) if row.id == session.id]:
            restore_rows(rows)
        mark_restored(session.id)
    return True


async def stopped_and_claimed(session: KnownSession, *, if_idle: bool = False) -> Claim:
    """With `if_idle`, a host that has a turn to run raises `Refusal` and goes on."""
    if session.copy and session.copy.job:
        from craze.client.pools.sessions import stop_in_job

        await stop_in_job(session.id)
    return await _claimed(session, stop=Stop(if_idle=if_idle))


def _refuse_unless_removable(
    fleet: Fleet, session: KnownSession, gone: set[str], caller: str
) -> None:
    """Raise `Failure` if the session has children left, or is `caller`, the one that asks."""
    if session.host and session.id == caller:
        raise Failure(f"this runs inside session {session.short}, which cannot remove itself")
    below = fleet.descendants_of(session.id)
    left = [each for each in below if each.id not in gone and not each.is_deleted]
    if left and not session.is_deleted:
        raise Failure(
            f"session {session.short} has children, which --children takes too: {described(left)}"
        )


async def _claimed(session: KnownSession, *, stop: Stop | None) -> Claim:
    """Wait for the session's claim. With `stop`, ask each host that runs it to stop.

    A session that was chosen as deleted must still be so, by that same deletion.
    """
    asked_to_stop: set[str] = set()
    with trio.move_on_after(STOP_SECONDS):
        while True:
            with suppress(SessionHeld), ExitStack() as unless_refused:
                claim = unless_refused.enter_context(claim_session(session.id, host_id()))
                _refuse_if_restored(session)
                unless_refused.pop_all()
                return claim
            hosts = running_sessions()
            _refuse_if_restored(session)  # After the list, so that no host in it is stopped for it.
            for host in hosts:
                if (
                    stop
                    and host.craze_session_id == session.id
                    and host.host_id not in asked_to_stop
                ):
                    with suppress(Failure):  # The host is exiting, or not yet listening.
                        await _stop(session, host, stop)
                        asked_to_stop.add(host.host_id)
            await trio.sleep(_POLL_SECONDS)
    raise Failure(f"session {session.short} is still running after {STOP_SECONDS} s")


def _refuse_if_restored(session: KnownSession) -> None:
    if session.is_deleted and read_metadata(session.id).deleted_at != session.metadata.deleted_at:
        raise Failure(f"session {session.short} was restored or purged meanwhile")


async def _stop(session: KnownSession, host: HostEntry, stop: Stop) -> None:
    try:
        await ask_host(host, stop)
    except Refusal as refusal:
        if refusal.code == "unsupported":
            raise Refusal(
                "unsupported", f"session {session.short} runs inside a craze TUI: close it there"
            ) from None
        if refusal.reason == "unknown_field":  # It lacks `if_idle`, and might cut off a turn.
            advice = f"`craze stop {session.short}` stops it"
            raise Refusal("unsupported", f"it runs in an older craze; {advice}") from None
        if refusal.reason == "in_turn":
            raise

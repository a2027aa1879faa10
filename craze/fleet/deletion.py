"""Deleting a session, which can be undone, and purging it, which cannot.

Each holds the session's claim, so that no host runs it meanwhile, and each can be repeated if it
was cut short.
"""

import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress

import trio

from craze.client.find import running_sessions
from craze.errors import Failure
from craze.fleet.hosts import ask_host
from craze.fleet.sessions import Fleet, Session, described
from craze.store.bulletins import post_deletion
from craze.store.claims import Claim, SessionHeld, claim_session
from craze.store.identities import deleted_rows, mark_deleted, mark_restored
from craze.store.identity_rules import ancestors
from craze.store.index import put_back, remove_sessions, session_rows
from craze.store.registry import HostEntry
from craze.system.ids import host_id
from protocol.control.commands import Stop
from protocol.control.errors import Refusal
from protocol.times import format_time

STOP_SECONDS = 60
_POLL_SECONDS = 0.05


def with_descendants(fleet: Fleet, named: Sequence[Session]) -> list[Session]:
    """Each once, and children before their parents."""
    below = [child for session in named for child in fleet.descendants_of(session.id)]
    return deepest_first(fleet, [*named, *below])


def deepest_first(fleet: Fleet, sessions: Sequence[Session]) -> list[Session]:
    once = {session.id: session for session in sessions}.values()
    return sorted(once, key=lambda session: -len(ancestors(fleet.identities, session.id)))


def refuse_unless_removable(fleet: Fleet, sessions: Sequence[Session], caller: str) -> None:
    """Checked for all of them before any is touched. `caller` is the session that asks, if any."""
    ids = {session.id for session in sessions}
    for session in sessions:
        if session.host and session.id == caller:
            raise Failure(f"this runs inside session {session.short}, which cannot remove itself")
        below = fleet.descendants_of(session.id)
        left = [each for each in below if each.id not in ids and not each.is_deleted]
        if left and not session.is_deleted:
            raise Failure(
                f"session {session.short} has children, which --children takes too: "
                + described(left)
            )


async def delete_session(session: Session) -> bool:
    """Stop it and hide it. False if it was deleted already."""
    with await stopped_and_claimed(session):
        rows = session_rows(session.id)
        is_news = mark_deleted(session.id, format_time(time.time()), rows)
        if rows:
            remove_sessions([session.id])
    if is_news:
        post_deletion(session.id, rows[-1].title if rows else "")
    return is_news


async def restore_session(session: Session) -> bool:
    """False if it was not deleted. It is not started."""
    if not session.is_deleted:
        return False
    # It runs only if a deletion was cut short, and then its host has the claim.
    with nullcontext() if session.host else await _claimed(session, stop=False):
        if rows := [row for row in deleted_rows(session.id) if row.id == session.id]:
            put_back(rows)
        mark_restored(session.id)
    return True


async def stopped_and_claimed(session: Session) -> Claim:
    return await _claimed(session, stop=True)


async def _claimed(session: Session, *, stop: bool) -> Claim:
    told: set[str] = set()
    with trio.move_on_after(STOP_SECONDS):
        while True:
            with suppress(SessionHeld):
                return claim_session(session.id, host_id())
            for host in running_sessions():
                if stop and host.craze_session_id == session.id and host.host_id not in told:
                    with suppress(Failure):  # It is on its way out, or not yet listening.
                        await _stop(session, host)
                        told.add(host.host_id)
            await trio.sleep(_POLL_SECONDS)
    raise Failure(f"session {session.short} is still running after {STOP_SECONDS} s")


async def _stop(session: Session, host: HostEntry) -> None:
    try:
        await ask_host(host, Stop())
    except Refusal as refusal:
        if refusal.code == "unsupported":
            raise Refusal(
                "unsupported", f"session {session.short} runs inside a craze TUI: close it there"
            ) from None

"""Purging sessions: removing all that craze keeps of them."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path

import trio

from craze.agents.native.models.files import native_dir
from craze.agents.native.transcript.removal import remove_transcripts
from craze.errors import Failure
from craze.fleet.deletion import stopped_and_claimed
from craze.fleet.search.index import SEARCH, erase_traces, forget_sessions, index_turn
from craze.fleet.sessions import Session
from craze.store.bulletins import forget_bulletins, post_deletion
from craze.store.ci import forget_ci
from craze.store.identities import forget_identity
from craze.store.index import remove_sessions, session_rows
from craze.store.journal_lines import SessionNote
from craze.store.journal_reader import UnreadableJournal, read_journal
from craze.store.messages import forget_inbox
from craze.store.paths import cache_path, display_path, journal_dir
from craze.store.runs import Run, journal_paths, read_runs
from craze.system.ids import short_id
from craze.workspace.checkpoints.removal import prune_checkpoints
from craze.workspace.upkeep import purge_workspace
from craze.workspace.wording import counted
from craze.workspace.worktrees.record import worktree_of
from craze.workspace.worktrees.removal import WorkAtRisk
from craze.workspace.worktrees.risk import work_at_risk

_QUICK_INDEX_BYTES = 50_000_000


async def purge_sessions(
    sessions: Sequence[Session],
    on_purged: Callable[[Session, list[str]], Awaitable[object]],
    on_slow: Callable[[str], object],
    *,
    force: bool = False,
) -> None:
    """`on_purged` hears what went with each. Work at risk in any of them stops all of them."""
    for session in () if force else sessions:
        if (worktree := worktree_of(session.id)) and (risk := await work_at_risk(worktree)):
            raise _refusal(session, f"the worktree {display_path(worktree.path)} has {risk}")
    purged = set()
    try:
        for session in sessions:
            removed = await _purge(session, force)
            purged.add(session.id)
            await on_purged(session, removed)
    finally:  # Once for all, since it rewrites the index and the checkpoint stores.
        if purged and SEARCH.path.exists():
            await trio.to_thread.run_sync(_unindex, purged, on_slow)
        await prune_checkpoints()


def _unindex(session_ids: set[str], on_slow: Callable[[str], object]) -> None:
    def unindex() -> None:
        if forget_sessions(session_ids):
            if (size := SEARCH.path.stat().st_size) > _QUICK_INDEX_BYTES:
                on_slow(f"rewriting the search index ({size / 1e6:,.0f} MB) to leave no trace")
            erase_traces()

    with index_turn(trio.from_thread.check_cancelled):
        SEARCH.afresh_if_damaged(unindex)


async def _purge(session: Session, force: bool) -> list[str]:
    with await stopped_and_claimed(session):
        try:  # Asked again: the agent may have written more before it stopped.
            removed = await purge_workspace(session.id, force=force)
        except WorkAtRisk as risk:
            raise _refusal(session, str(risk)) from None
        return [*await trio.to_thread.run_sync(_remove_records, session), *removed]


def _remove_records(session: Session) -> list[str]:
    """Whatever finds the session goes last."""
    runs = [r for r in read_runs(journal_paths(session.workspace)) if r.session_id == session.id]
    rows = session_rows(session.id)
    own_ids = {row.session_id for row in (*rows, *session.rows)} | set(map(_own_id, runs))
    transcripts = remove_transcripts(native_dir(), own_ids - {""})
    forget_inbox(session.id)
    forget_ci(session.id)
    for run in runs:
        for result in cache_path("results").glob(f"{session.short}-{short_id(run.incarnation)}-*"):
            result.unlink(missing_ok=True)
        run.path.unlink(missing_ok=True)
    if not Path(session.workspace).exists():  # Or a host may be about to open a journal there.
        with suppress(OSError):
            journal_dir(session.workspace).rmdir()
    if rows:
        remove_sessions([session.id])
    forget_identity(session.id)
    forget_bulletins(session.id)
    if not session.is_deleted:
        post_deletion(session.id, "")
    counts = {"journal": len(runs), "native transcript": transcripts}
    return [counted(count, noun) for noun, count in counts.items() if count]


def _own_id(run: Run) -> str:
    """The agent's id for the session, which one with no row has nowhere else."""
    with suppress(UnreadableJournal):
        for line in read_journal(run.path, containing=b'"type":"session"'):
            if isinstance(line, SessionNote):
                return line.provider_session_id
    return ""


def _refusal(session: Session, risk: str) -> Failure:
    return Failure(f"session {session.short} was not purged: {risk}; --force removes it anyway")

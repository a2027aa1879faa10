"""Purges sessions: removes all that craze keeps of them, for good."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path

import trio

from craze.agents.stored_files import StoredConversations
from craze.client.machines.carry import purge_there
from craze.errors import Failure
from craze.fleet.agent_copies import conversations_of, delete_agent_copies
from craze.fleet.deletion import OnRefused, remove_in_batches
from craze.fleet.host_calls import is_in_a_turn
from craze.fleet.journaled_usage import import_runs
from craze.fleet.pulls import refresh_pulls
from craze.fleet.purge_traces import erase_shared_traces
from craze.fleet.search.index import SEARCH, erase_traces, forget_sessions, lock_index
from craze.fleet.sessions import Fleet, KnownSession
from craze.store.ci_records import forget_ci
from craze.store.copies import forget_copy
from craze.store.deferred import DeferredStore
from craze.store.fleet_events import forget_fleet_events, post_deletion
from craze.store.index import remove_sessions
from craze.store.index_rules import IndexRow
from craze.store.landings import forget_landing
from craze.store.messages import forget_messages
from craze.store.paths import display_path, journal_dir
from craze.store.reviews import forget_review
from craze.store.runs import Run, forget_owners, names_by_session, read_runs
from craze.store.session_metadata import forget_metadata, mark_deleted
from craze.store.turn_results import ResultStore
from craze.store.usage_ledger import forget_spenders
from craze.system.units import counted
from craze.workspace.checkpoints.removal import prune_checkpoints
from craze.workspace.cleanup import purge_workspace
from craze.workspace.worktrees.record import worktree_of
from craze.workspace.worktrees.removal import WorkAtRisk, refuse_removal
from protocol.times import format_time, parse_time

_QUICK_INDEX_BYTES = 50_000_000


async def purge_sessions(
    fleet: Fleet,
    sessions: Sequence[KnownSession],
    on_purged: Callable[[KnownSession, list[str]], Awaitable[object]],
    on_refused: OnRefused,
    on_note: Callable[[str], object],
    *,
    force: bool = False,
) -> None:
    """Purge sessions. `on_purged` gets each one, with the names of what was removed.

    A session that is refused keeps all its records.
    """
    purged: set[str] = set()
    of_workspace: dict[str, list[str]] = {}

    async def check(session: KnownSession) -> None:
        if (worktree := worktree_of(session.id)) is None:
            return
        try:
            if not force and await is_in_a_turn(session):  # It could write until it stops.
                raise WorkAtRisk(f"it is at work in the worktree {display_path(worktree.path)}")
            await refuse_removal(worktree, force=force, leaving=session.id)
        except Failure as failure:
            raise _refusal(session, "was not purged", failure) from None

    async def begin(session: KnownSession) -> None:
        try:
            if session.copy:
                await purge_there(session.copy, force=force)
            of_workspace[session.id] = await purge_workspace(session.id, force=force)
        except Failure as failure:
            outcome = "was stopped, but not purged" if session.host else "was not purged"
            raise _refusal(session, outcome, failure) from None

    async def finish(batch: Sequence[KnownSession]) -> None:
        purged.update(session.id for session in batch)
        runs = await trio.to_thread.run_sync(_runs_of, batch)
        copies = await delete_agent_copies(batch, runs, on_note)
        removed = await trio.to_thread.run_sync(_remove_records, batch, runs)
        for session in batch:
            await on_purged(
                session, [*removed[session.id], *copies[session.id], *of_workspace[session.id]]
            )

    try:
        if not force:  # A pull request may have been merged since anybody looked.
            await refresh_pulls((session.id for session in sessions), within=15, fresh_for=0)
        await remove_in_batches(fleet, sessions, on_refused, finish, check=check, begin=begin)
    finally:  # These rewrite the search index and the checkpoint stores, so they run once.
        if purged and SEARCH.path.exists():
            await trio.to_thread.run_sync(_unindex, purged, on_note)
        await prune_checkpoints()


def deleted_for(fleet: Fleet, seconds: float) -> list[KnownSession]:
    """List the sessions that were deleted at least `seconds` ago."""
    before, marked = time.time() - seconds, []
    for session_id, metadata in fleet.all_metadata.items():
        with suppress(ValueError):
            if metadata.deleted_at and (not seconds or parse_time(metadata.deleted_at) <= before):
                marked.append(session_id)
    if marked and not set(marked) <= fleet.sessions.keys():
        fleet.add_all_journaled()
    return [session for each in marked if (session := fleet.get(each))]


def _unindex(session_ids: set[str], on_note: Callable[[str], object]) -> None:
    def unindex() -> None:
        if forget_sessions(session_ids):
            if (size := SEARCH.path.stat().st_size) > _QUICK_INDEX_BYTES:
                on_note(f"rewriting the search index ({size / 1e6:,.0f} MB) to leave no trace")
            erase_traces()

    with lock_index(trio.from_thread.check_cancelled):
        SEARCH.afresh_if_damaged(unindex)


def _runs_of(sessions: Sequence[KnownSession]) -> dict[str, list[Run]]:
    ids = {session.id for session in sessions}
    workspaces = {workspace for session in sessions for workspace in _workspaces(session)}
    runs = [run for workspace in workspaces for run in _runs_in(workspace, ids)]
    return {each.id: [run for run in runs if run.session_id == each.id] for each in sessions}


def _remove_records(
    sessions: Sequence[KnownSession], runs_of: dict[str, list[Run]]
) -> dict[str, list[str]]:
    """Remove the sessions' files and rows, and name what was removed of each.

    The records by which a session is found go last, so a purge that is cut short can be repeated.
    """
    ids, conversations = {session.id for session in sessions}, StoredConversations()
    workspaces = {workspace for session in sessions for workspace in _workspaces(session)}
    runs = [run for some in runs_of.values() for run in some]
    own_ids = {s.id: {own for _, own in conversations_of(s, runs_of[s.id])} for s in sessions}
    transcripts = {each: conversations.transcripts(own_ids[each]) for each in ids}
    erase_shared_traces(ids, runs, [path for paths in transcripts.values() for path in paths])
    for session in sessions:
        conversations.remove(own_ids[session.id])
        ResultStore(session.id).remove()
        forget_messages(session.id)
        forget_ci(session.id)
        forget_review(session.id)
        forget_landing(session.id)
        forget_fleet_events(session.id)
    import_runs(runs)  # What they used stays in the totals, though their journals go.
    for run in runs:
        run.path.unlink(missing_ok=True)
    forget_spenders(ids, [run.path.name for run in runs])
    for workspace in workspaces:
        forget_owners(journal_dir(workspace), ids)
        if not Path(workspace).exists():  # Otherwise a host may be about to use the folder.
            with suppress(OSError):
                journal_dir(workspace).rmdir()
    remove_sessions([each.id for each in sessions], keep=_keep_for_a_rerun, set_aside_too=True)
    for session in sessions:
        DeferredStore().withdraw(session.id, keep_start=False)
        forget_metadata(session.id)
        forget_copy(session.id)
        if not session.is_deleted:
            post_deletion(session.id, "")
    return {each: _counts(len(runs_of[each]), len(transcripts[each])) for each in ids}


def _keep_for_a_rerun(session_id: str, rows: Sequence[IndexRow]) -> None:
    """As a deleted session, it can be found until its metadata goes."""
    if rows:
        mark_deleted(session_id, format_time(time.time()), rows)


def _workspaces(session: KnownSession) -> set[str]:
    """List the session's workspace and any earlier one, where a broken move left journals."""
    return {session.workspace, *(row.moved_from for row in session.rows if row.moved_from)}


def _runs_in(workspace: str, session_ids: set[str]) -> list[Run]:
    folder = journal_dir(workspace)
    names = names_by_session(folder)
    return read_runs(folder / name for each in session_ids for name in names.get(each, ()))


def _counts(journals: int, transcripts: int) -> list[str]:
    counts = {"journal": journals, "native transcript": transcripts}
    return [counted(count, noun) for noun, count in counts.items() if count]


def _refusal(session: KnownSession, outcome: str, cause: Failure) -> Failure:
    advice = "; --force removes it anyway" if isinstance(cause, WorkAtRisk) else ""
    return Failure(f"session {session.short} {outcome}: {cause}{advice}")

"""Asking ACP agents to delete their own copies of the sessions that are being purged."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice

import trio

from craze.agents.providers import Provider, all_providers, find_binary
from craze.errors import Failure
from craze.fleet.sessions import KnownSession
from craze.store.config import load_config
from craze.store.index import rows_mentioning
from craze.store.journal_lines import JournalHeader, SessionNote
from craze.store.journal_reader import UnreadableJournal, read_journal
from craze.store.runs import Run
from craze.store.session_metadata import deleted_rows
from craze.system.terminal_text import row_text

_GONE_ALREADY = re.compile(
    r"(?<!method )not found|no (rollout|session|conversation) found", re.IGNORECASE
)


def conversations_of(session: KnownSession, runs: Sequence[Run]) -> set[tuple[str, str]]:
    """The providers and their own ids for a session. With no index row, only journals have them."""
    found = {row.key for row in session.rows}
    if session.host:
        found.add((session.host.provider, session.host.provider_session_id))
    for run in runs:
        with suppress(UnreadableJournal):
            lines = read_journal(run.path, containing=b'"type":"session"')
            notes = (line.provider_session_id for line in lines if isinstance(line, SessionNote))
            found.add((run.provider, next(notes, "")))
    return {key for key in found if key[1]}


async def delete_agent_copies(
    sessions: Sequence[KnownSession],
    runs: Mapping[str, Sequence[Run]],
    report: Callable[[str], object],
) -> dict[str, list[str]]:
    """Delete the copies that craze caused, and name them by session. A failure is only reported."""
    owners = await trio.to_thread.run_sync(_deletable, sessions, runs)
    removed: dict[str, list[str]] = {session.id: [] for session in sessions}
    for provider in all_providers(load_config()):
        ids = {own: each for (name, own), each in owners.items() if name == provider.id}
        if ids and provider.kind == "acp" and not provider.is_tour and find_binary(provider):
            for session_id in {ids[own] for own in await _delete(provider, list(ids), report)}:
                removed[session_id].append(f"{provider.id}'s own copy")
    return removed


def _deletable(
    sessions: Sequence[KnownSession], runs: Mapping[str, Sequence[Run]]
) -> dict[tuple[str, str], str]:
    """Map each conversation to its session, unless it was imported or another session has it."""
    ours = [each for each in sessions if not _is_imported(each, runs[each.id])]
    owners = {key: each.id for each in ours for key in conversations_of(each, runs[each.id])}
    purged = {each.id for each in ours}
    needle = next(iter(owners))[1] if len(owners) == 1 else ""
    rows = [*rows_mentioning(needle), *deleted_rows(needle)] if owners else []
    in_use = {row.session_id for row in rows if row.id not in purged}
    return {key: each for key, each in owners.items() if key[1] not in in_use}


def _is_imported(session: KnownSession, runs: Sequence[Run]) -> bool:
    """Say whether the session was imported, by its rows or first journal. In doubt, it was."""
    launches = [row.saved_launch for row in session.rows]
    with suppress(UnreadableJournal):
        headers = (line for run in runs[:1] for line in islice(read_journal(run.path), 1))
        launches += [h.launch for h in headers if isinstance(h, JournalHeader) and h.launch]
    return not launches or any(launch.imported for launch in launches)


async def _delete(
    provider: Provider, ids: Sequence[str], report: Callable[[str], object]
) -> list[str]:
    from craze.agents.acp.sessionless import open_sessionless  # Only these purges need ACP.

    deleted = []
    try:
        async with open_sessionless(provider) as agent:
            for each in ids if agent.offers("delete") else ():
                try:
                    await agent.delete(each)
                    deleted.append(each)
                except Failure as failure:
                    if not _GONE_ALREADY.search(str(failure)):
                        report(f"{provider.id} keeps its copy of {row_text(each)}: {failure}")
    except Failure as failure:
        report(f"{provider.id} could not be asked to delete its own copy: {failure}")
    return deleted

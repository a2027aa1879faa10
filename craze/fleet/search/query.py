"""Answers a search: chooses the sessions that it covers, and finds a page of hits, newest first."""

import json
import math
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, ClassVar, Literal

import trio

from craze.errors import Failure, UsageError
from craze.fleet.entry_ids import EntryLocator
from craze.fleet.search.hits import TranscriptHit, snippet_of
from craze.fleet.search.index import SEARCH, lock_index, unpacked
from craze.fleet.search.indexer import OnProgress, update_index
from craze.fleet.search.passages import KINDS, flattened, folded
from craze.fleet.sessions import Fleet, KnownSession, read_fleet, repository_filter, repository_root
from craze.store.paths import display_path
from craze.store.runs import Run, journal_root
from craze.system.files import os_error_text
from protocol.frozen import frozen
from protocol.times import format_time

DEFAULT_LIMIT, MAX_LIMIT = 20, 200
QUERY_CHARS = 1000
_TRIGRAM = 3
_NEWEST = 2**62

_COLUMNS = "passages.id, run, kind, at, subagent, entry, passages.text"
_FILTERS = """
    +run IN (SELECT value FROM json_each(:runs)) AND kind IN (SELECT value FROM json_each(:kinds))
    AND (NOT :timed OR at BETWEEN :since AND :until)"""
_LOOK_UP = f"""
    SELECT {_COLUMNS} FROM trigrams CROSS JOIN passages ON passages.id = trigrams.rowid
    WHERE trigrams MATCH :trigrams AND trigrams.rowid BETWEEN :first AND :last AND {_FILTERS}
    ORDER BY trigrams.rowid DESC"""
_SCAN = f"""
    SELECT {_COLUMNS} FROM passages WHERE id BETWEEN :first AND :last AND {_FILTERS}
    ORDER BY id DESC"""
_SPAN_OF_RUNS = """
    SELECT min((SELECT min(id) FROM passages WHERE run = value)),
        max((SELECT max(id) FROM passages WHERE run = value)) FROM json_each(?)"""


@frozen
class Query:
    text: str
    session: str = ""
    children: bool = False
    repo: str = ""
    agent: str = ""
    kinds: tuple[str, ...] = KINDS
    since: float = -math.inf
    until: float = math.inf
    state: Literal["all", "active", "stopped"] = "all"
    deleted: bool = False
    limit: int = DEFAULT_LIMIT
    cursor: str = ""


@frozen
class Page:
    SNAKE_CASE: ClassVar[bool] = True
    results: tuple[TranscriptHit, ...]
    truncated: bool
    """Whether there are more hits. `next_cursor` then leads to them."""
    next_cursor: str = ""
    problems: tuple[str, ...] = ()
    """A line for each journal that could not be searched whole."""


def search_blocking(query: Query, on_progress: OnProgress) -> Page:
    """Update the index and search it.

    While another process holds the index, `on_progress` gets 0 of 0.
    """
    needle, last = _checked_needle(query.text), _last_id(query.cursor)

    def attempt() -> Page:
        problems, page = update_index(on_progress), _answer(query, needle, last)
        return replace(page, problems=(*problems, *page.problems))

    try:
        with lock_index(lambda: on_progress(0, 0)):
            return SEARCH.afresh_if_damaged(attempt)
    except OSError as error:
        path = display_path(error.filename or SEARCH.path)
        raise Failure(f"cannot use {path}: {os_error_text(error)}") from None


async def search(query: Query, on_progress: OnProgress | None = None) -> Page:
    """Run `search_blocking` in a thread. A cancel keeps what was indexed. Raises `Failure`."""

    def report_progress(done: int, total: int) -> None:
        trio.from_thread.check_cancelled()
        if on_progress and total:
            trio.from_thread.run_sync(on_progress, done, total)

    return await trio.to_thread.run_sync(search_blocking, query, report_progress)


def _checked_needle(text: str) -> str:
    if not 1 <= len(flat := flattened(text)) <= QUERY_CHARS:
        raise UsageError(f"a query is 1 to {QUERY_CHARS:,} visible characters")
    return folded(flat)


def _last_id(cursor: str) -> int:
    if not cursor:
        return _NEWEST
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) < len(str(_NEWEST))):
        raise UsageError("that is no cursor of a search")
    return int(cursor)


def _answer(query: Query, needle: str, last: int) -> Page:
    fleet = read_fleet()
    with SEARCH.reading() as db:
        runs = _runs(db)
        fleet.add_journaled(runs.values())
        covers = _coverage(query, fleet)
        runs = {n: run for n, run in runs.items() if covers(fleet[run.session_id])}
        rows = list(islice(_matching_rows(db, query, needle, last, runs), query.limit + 1))
        damaged = [runs[n] for (n,) in db.execute("SELECT id FROM runs WHERE damaged") if n in runs]
    hits = (_hit(fleet, runs[row[1]], needle, *row[2:]) for row in rows[: query.limit])
    cursor = str(rows[query.limit][0]) if len(rows) > query.limit else ""
    problems = (f"the journal {display_path(run.path)} has damaged lines" for run in damaged)
    return Page(tuple(hits), bool(cursor), cursor, tuple(problems))


def _runs(db: sqlite3.Connection) -> dict[int, Run]:
    root = journal_root()
    query = "SELECT id, path, session, incarnation, provider, workspace, started_at FROM runs"
    return {number: Run(root / path, *rest) for number, path, *rest in db.execute(query)}


def _coverage(query: Query, fleet: Fleet) -> Callable[[KnownSession], bool]:
    """Return the test of whether the query covers a session."""
    chosen = [fleet.find(query.session)] if query.session else []
    if chosen and query.children:
        chosen += fleet.descendants_of(chosen[0].id)
    ids, is_in_repo = {session.id for session in chosen}, repository_filter(query.repo)
    return lambda session: (
        (not ids or session.id in ids)
        and (query.deleted or not session.is_deleted)
        and query.agent.casefold() in ("", session.provider.casefold())
        and query.state in ("all", "active" if session.host else "stopped")
        and (not query.repo or is_in_repo(session.workspace))
    )


def _matching_rows(
    db: sqlite3.Connection, query: Query, needle: str, last: int, runs: Mapping[int, Run]
) -> Iterator[Any]:
    listed = json.dumps(list(runs))
    oldest, newest = db.execute(_SPAN_OF_RUNS, (listed,)).fetchone()
    if oldest is None:
        return iter(())
    values = {
        "trigrams": _all_trigrams(needle),
        "first": int(max(oldest, query.since * 1000 - 1)),
        "last": min(newest, last),
        "runs": listed,
        "kinds": json.dumps(query.kinds),
        "timed": math.isfinite(query.since) or math.isfinite(query.until),
        "since": query.since,
        "until": query.until,
    }
    rows = db.execute(_LOOK_UP if len(needle) >= _TRIGRAM else _SCAN, values)
    candidates = ((*row[:-1], unpacked(row[-1])) for row in rows)
    return (row for row in candidates if needle in folded(row[-1]))


def _all_trigrams(needle: str) -> str:
    """Write an FTS query for the passages that have every trigram of `needle`."""
    trigrams = {needle[start : start + _TRIGRAM] for start in range(len(needle) - _TRIGRAM + 1)}
    return " ".join('"' + each.replace('"', '""') + '"' for each in sorted(trigrams))


def _hit(
    fleet: Fleet,
    run: Run,
    needle: str,
    kind: str,
    at: float | None,
    subagent: str,
    entry_id: str,
    text: str,
) -> TranscriptHit:
    session, root = fleet[run.session_id], repository_root(run.workspace)
    snippet, matches = snippet_of(text, needle)
    return TranscriptHit(
        session_id=session.id,
        session_name=session.title,
        repo_path=str(root),
        repo_name=root.name,
        cwd=run.workspace,
        agent=run.provider,
        agent_session_id=session.rows[0].session_id if session.rows else "",
        subagent=subagent,
        kind=kind,
        timestamp="" if at is None else format_time(at),
        snippet=snippet,
        matches=matches,
        locator=str(EntryLocator(session.id, run.incarnation, entry_id, subagent)),
        running=session.host is not None,
        loadable=bool(session.rows) and not session.is_deleted,
    )

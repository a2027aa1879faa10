"""`craze search`: find where something was said, in any session."""

import math
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time
from typing import Annotated, Literal

from cyclopts import Parameter

from craze.cli.output.json_lines import Json, json_line
from craze.cli.output.progress_bar import progress_bar
from craze.cli.stderr import say
from craze.cli.usage_errors import one_of
from craze.client.find import checked_id
from craze.errors import UsageError
from craze.fleet.search import query as searching
from craze.fleet.search.hits import TranscriptHit, bracketed
from craze.fleet.search.passages import KINDS
from craze.system.ids import short_id
from craze.system.terminal_text import row_text

_PREFIX = "craze search"


def search(
    *words: Annotated[str, Parameter(name="QUERY", help="The text to find. Case is ignored.")],
    session: Annotated[str | None, Parameter(help="Only this session.", metavar="ID")] = None,
    children: Annotated[bool, Parameter(help="With --session: its descendants too.")] = False,
    repo: Annotated[str, Parameter(help="Only this repository.", metavar="NAME|PATH")] = "",
    agent: Annotated[
        str, Parameter(name=["--agent", "--provider"], help="Only this provider.", metavar="ID")
    ] = "",
    kind: Annotated[
        tuple[str, ...], Parameter(help=f"{one_of(KINDS)}. Repeatable.", metavar="KIND")
    ] = (),
    since: Annotated[str | None, Parameter(help="From this date or time.", metavar="WHEN")] = None,
    until: Annotated[str | None, Parameter(help="Up to this date or time.", metavar="WHEN")] = None,
    state: Annotated[
        Literal["all", "active", "stopped"], Parameter(help="Running or not.", metavar="STATE")
    ] = "all",
    deleted: Annotated[bool, Parameter(help="Include deleted sessions.")] = False,
    limit: Annotated[int, Parameter(help="Hits on a page: 20, at most 200.", metavar="N")] = 0,
    cursor: Annotated[str, Parameter(help="Go on from an earlier page.", metavar="CURSOR")] = "",
    json: Json = False,
) -> None:
    if children and session is None:
        raise UsageError("--children needs --session")
    if limit < 0:
        raise UsageError("--limit must not be negative")
    query = searching.Query(
        " ".join(words),
        session="" if session is None else checked_id(session, "--session"),
        children=children,
        repo=repo,
        agent=agent.strip(),
        kinds=checked_kinds(kind),
        since=-math.inf if since is None else parse_moment(since, "--since", time.min),
        until=math.inf if until is None else parse_moment(until, "--until", time.max),
        state=state,
        deleted=deleted,
        limit=min(limit or searching.DEFAULT_LIMIT, searching.MAX_LIMIT),
        cursor=cursor,
    )
    if query.since > query.until:
        raise UsageError("--since is later than --until")
    with progress_bar("indexing", _PREFIX) as on_progress:
        page = searching.search_blocking(query, on_progress)
    text = json_line(page) if json else "\n".join(map(_described, page.results))
    sys.stdout.buffer.write(text.encode(errors="replace"))
    sys.stdout.flush()
    for problem in page.problems:
        say(problem, _PREFIX)
    if not json and (page.truncated or not page.results):
        say(f"more with --cursor {page.next_cursor}" if page.truncated else "no matches", _PREFIX)


def checked_kinds(given: Sequence[str]) -> tuple[str, ...]:
    kinds = tuple(kind.strip().lower() for each in given for kind in each.split(","))
    if not set(kinds) <= set(KINDS):
        raise UsageError(f"--kind must be {one_of(KINDS)}")
    return kinds or KINDS


def parse_moment(text: str, flag: str, time_of_day: time) -> float:
    """Parse a date or a time as a timestamp.

    A date alone means its `time_of_day`, and a time with no zone is local.
    """
    with suppress(ValueError, OverflowError):
        return datetime.combine(date.fromisoformat(text.strip()), time_of_day).timestamp()
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text.strip().upper()).timestamp()
    raise UsageError(f"{flag} must be a date such as 2026-07-29, or an RFC 3339 time")


def _described(hit: TranscriptHit) -> str:
    short = short_id(hit.session_id)
    name = f"{row_text(hit.session_name, 48)} ({short})" if hit.session_name else short
    when = hit.timestamp and hit.timestamp[: len("2026-07-29T10:00:00")] + "Z"
    origin = row_text("  ".join((name, f"{hit.agent}/{hit.kind}", hit.repo_name, when)))
    return f"{origin}\n  {bracketed(hit)}\n  locator: {hit.locator}\n"

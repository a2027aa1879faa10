"""The one-line summaries that `craze status` sets, and the rule for when one is out of date."""

import time
from collections.abc import Iterable
from dataclasses import replace

from craze.client.roster.row_status import list_state, moment
from craze.fleet.journal_scan import last_turn_time
from craze.fleet.sessions import Fleet, KnownSession, read_fleet
from craze.store.session_metadata import change_metadata, read_all_metadata
from protocol.control.hub import RosterRow

DEFAULT_SECONDS = 300


def set_summary(session_id: str, text: str, seconds: float = DEFAULT_SECONDS) -> None:
    expires = time.time() + seconds
    change_metadata(session_id, lambda was: replace(was, summary=text, summary_expires=expires))


def read_summaries(running: Iterable[RosterRow]) -> dict[str, str]:
    """Read all sessions' summaries, by session id. It blocks, and raises `Failure`."""
    if not any(metadata.summary for metadata in read_all_metadata().values()):
        return {}
    fleet, rows = read_fleet(), {row.session_id: row for row in running}
    summaries = {id: summary_of(fleet, each, rows.get(id)) for id, each in fleet.sessions.items()}
    return {id: summary for id, summary in summaries.items() if summary}


def summary_of(fleet: Fleet, session: KnownSession, row: RosterRow | None) -> str:
    """Return a session's summary, or "" if the session has worked since the summary expired."""
    summary, expires = session.metadata.summary, session.metadata.summary_expires
    if not summary or time.time() <= expires:
        return summary
    if row and list_state(row) == "working":
        return ""
    if row and row.session and row.session.last_turn:
        worked = row.session.last_turn.ended_at
    else:
        times = (last_turn_time(run.path) for run in reversed(fleet.runs_of(session)))
        worked = next(filter(None, times), "")
    return "" if (moment(worked) or 0) > expires else summary

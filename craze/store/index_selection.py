"""Choosing saved sessions for `--continue`, `--resume` and `--load`. No I/O.

Every function takes the rows newest first, as `read_index` returns them. `known` holds the
providers that can be loaded; with None, all can.
"""

from collections.abc import Container, Sequence

from craze.errors import Failure
from craze.store.index_rules import IndexRow
from craze.system.ids import best_matches, is_session_id, short_id, shown_id
from craze.system.terminal_text import row_text
from craze.system.units import counted

RESUME_ROWS = 10
_MOST_LISTED = 10


class NoSavedSession(Failure):
    """No row matches."""


class AmbiguousSession(Failure):
    """An id matches several sessions equally well."""


def saved_sessions(rows: Sequence[IndexRow], known: Container[str] | None = None) -> list[IndexRow]:
    """The newest row of each session. A session is left out if that row cannot be loaded."""
    newest: dict[str, IndexRow] = {}
    for row in rows:
        newest.setdefault(row.id, row)
    return [
        row
        for row in newest.values()
        if _is_sound(row) and (known is None or row.provider in known)
    ]


def row_to_continue(
    rows: Sequence[IndexRow],
    workspace: str,
    provider: str = "",
    known: Container[str] | None = None,
) -> IndexRow:
    """The workspace's newest session that was not started for another agent."""
    offered = rows_to_resume(rows, workspace, provider, known)
    if offered[0].unattended is None:
        return offered[0]
    raise NoSavedSession(
        f"{_nothing_in(workspace, provider)} "
        f"({counted(len(offered), 'sub-agent session')} here: craze -r lists them)"
    )


def rows_to_resume(
    rows: Sequence[IndexRow],
    workspace: str,
    provider: str = "",
    known: Container[str] | None = None,
) -> list[IndexRow]:
    """The rows that the picker offers: the user's own sessions, then unattended ones.

    Raises `NoSavedSession` if there are none.
    """
    here = [row for row in _of(provider, saved_sessions(rows, known)) if row.cwd == workspace]
    if not here:
        raise NoSavedSession(_nothing_in(workspace, provider))
    return sorted(here, key=lambda row: row.unattended is not None)[:RESUME_ROWS]


def row_to_load(
    rows: Sequence[IndexRow],
    wanted: str,
    provider: str = "",
    known: Container[str] | None = None,
) -> IndexRow:
    """The newest row of the session that `wanted` names, by its id, a part of it, or its title."""
    sessions = _of(provider, saved_sessions(rows, known))
    # Any of a session's rows can name it, including one from before the agent changed its id.
    named = {row.id for row in rows if wanted in (row.id, row.session_id, ":".join(row.key))}
    matches = best_matches(
        sessions,
        wanted,
        lambda row: row.id in named,
        ending=lambda row: row.craze_id or row.session_id,
        beginnings=(lambda row: row.craze_id,),
        is_called=lambda row: row.is_called(wanted),
    )
    if len(matches) == 1:
        return matches[0]
    if not matches:
        shown = row_text(wanted) if ":" in wanted and " " not in wanted else shown_id(wanted)
        raise NoSavedSession(f"no saved session {shown} (craze ps --saved lists them)")
    listed = ", ".join(map(_described, matches[:_MOST_LISTED]))
    if len(matches) > _MOST_LISTED:
        listed += ", …"
    raise AmbiguousSession(f"{len(matches)} saved sessions match {row_text(wanted)}: {listed}")


def missing_directory_text(cwd: str, session_id: str) -> str:
    """The error for a session whose directory is gone, with what to do about it."""
    return (
        f"that session ran in {cwd}, which is no longer a directory; "
        f"if it was moved: {moved_session_command(session_id)}"
    )


def moved_session_command(session_id: str) -> str:
    """The command that continues a session in the directory that it was moved to."""
    return f"craze send {short_id(session_id)} -C DIR <prompt>"


def _is_sound(row: IndexRow) -> bool:
    return row.cwd.startswith("/") and (not row.craze_id or is_session_id(row.craze_id))


def _of(provider: str, rows: list[IndexRow]) -> list[IndexRow]:
    return [row for row in rows if provider.strip() in ("", row.provider)]


def _nothing_in(workspace: str, provider: str) -> str:
    narrowed = f" for provider {provider.strip()}" if provider.strip() else ""
    return f"no session to continue in {workspace}{narrowed}"


def _described(row: IndexRow) -> str:
    return row_text(f"{short_id(row.craze_id or row.session_id)} ({row.provider}, {row.cwd})")

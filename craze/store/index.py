"""The session index, which lists the saved sessions: finding, saving and removing its rows.

Writers take a lock and block, so a host calls them in a thread. `index_file` has the file's format,
and `index_rules` says how a save changes a row.
"""

import time
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from craze.errors import Failure
from craze.store import index_file
from craze.store.index_file import IndexLine, IndexState, containing, index_stamp, parse, read_lines
from craze.store.index_recovery import lost_rows
from craze.store.index_rules import IndexRow, TitleSource, merged, newest_first, retitled
from craze.store.index_selection import NoSavedSession, row_to_load
from craze.store.paths import craze_dir, index_path
from craze.system.directories import make_directories
from craze.system.files import os_errors_as
from craze.system.ids import uuid7
from craze.system.locks import lock_within
from protocol.control.launch import LaunchSpec
from protocol.control.settings import Spend
from protocol.patterns import lazy_pattern
from protocol.times import format_time

_LOCK_SECONDS = 30.0
_READER_LOCK_SECONDS = 1.0
_FIRST_RELEASE_ROWS = 500
"""A host of the first release that is still running cuts the index down to this many."""
_MOST_NEEDLES = 32
_NEVER_ESCAPED = lazy_pattern(r"[A-Za-z0-9 ._,-]+")


class UnwritableIndex(Failure):
    """The file or its lock cannot be written."""


class IndexBusy(Failure):
    """Another writer kept the lock for too long."""


class IndexChanged(Failure):
    """A row that was read a moment ago is gone."""


def read_index() -> list[IndexRow]:
    """Every row, newest first.

    It decodes the whole file, so use `saved_row` or `rows_mentioning` to find one session.
    """
    _check_if_changed()
    return newest_first(parse(read_lines()).rows)


def rows_mentioning(text: str) -> list[IndexRow]:
    """All rows of each session that has `text` in one of its fields, newest first.

    Rows of other sessions may be included, so the caller still has to match.
    """
    _check_if_changed()
    return newest_first([line.row for line in _mentioning(read_lines(), text)])


def session_rows(session_id: str) -> list[IndexRow]:
    """The rows of the session with this whole id, newest first."""
    return (
        [row for row in rows_mentioning(session_id) if row.id == session_id] if session_id else []
    )


def saved_row(session_id: str) -> IndexRow | None:
    """The newest row of the session with this whole id."""
    return next(iter(session_rows(session_id)), None)


def index_problem() -> str:
    """A line for the user if bad lines have been set aside, now or earlier. Never raises."""
    with suppress(OSError, Failure):
        _check_if_changed()
        return index_file.set_aside_notice()
    return ""


def record_session(
    *,
    provider: str,
    session_id: str,
    cwd: str,
    craze_id: str = "",
    title: str = "",
    title_source: TitleSource = "prompt",
    launch: LaunchSpec | None = None,
    incarnation: str = "",
    spent: Spend | None = None,
    is_new: bool = False,
    now: float | None = None,
    lock_seconds: float = _LOCK_SECONDS,
    holds_claim: Callable[[], bool] = lambda: True,
) -> IndexRow:
    """Add or refresh a session's row, and return it. An empty argument keeps its saved value.

    With `is_new` the caller promises that the session has no row, which saves the search for one.
    """
    if not (provider and session_id and cwd):
        raise UnwritableIndex("the session cannot be saved: its agent gave it no id")
    with _locked(lock_seconds) as writer:
        # Checked under the lock, so that the claim's next holder can only write after this.
        if not holds_claim():
            raise UnwritableIndex("the session was not saved: its host has stopped")
        update = IndexRow(
            provider=provider,
            session_id=session_id,
            cwd=cwd,
            craze_id=craze_id,
            title=title,
            launch=launch,
            incarnation=incarnation,
            spent=spent,
            worktree=(launch.worktree if launch else "") or "",
            updated_at=format_time(time.time() if now is None else now),
        )
        earlier = [] if is_new else _latest_lines(update)
        row = merged([line.row for line in earlier], update, title_source)
        writer.append([row], earlier)
        return row


def ensure_craze_id(row: IndexRow, *, lock_seconds: float = 2.0) -> IndexRow:
    """Give `row` a craze id if it has none. Processes that race to do so all get the same id."""
    if row.craze_id:
        return row
    with _locked(lock_seconds) as writer:
        found = [
            line for line in _mentioning(read_lines(), row.session_id) if line.row.key == row.key
        ]
        if not found:
            raise IndexChanged("the session index changed — try again")
        if not (current := found[0].row).craze_id:
            current = replace(current, craze_id=uuid7())
            writer.append([current], found[:1])
        return current


def add_row(row: IndexRow) -> tuple[IndexRow, bool]:
    """Add `row` with a new craze id, unless the agent's session has a row already.

    Returns the row that the index has, and whether it was added. Of processes that race, one adds.
    """
    with _locked(_LOCK_SECONDS) as writer:
        lines = _mentioning(read_lines(), row.session_id)
        if there := next((line.row for line in lines if line.row.key == row.key), None):
            return there, False
        writer.append([added := replace(row, craze_id=uuid7())], ())
        return added, True


def retitle_session(session_id: str, title: str) -> bool:
    """Pin a title on every row of a session, and say whether it has any."""
    return change_session(session_id, lambda row: retitled(row, title, "user"))


def set_launch(session_id: str, launch: LaunchSpec) -> None:
    """Change what a load of a session restores. The caller holds the session's claim."""
    change_session(session_id, lambda row: replace(row, launch=launch))


def change_session(session_id: str, change: Callable[[IndexRow], IndexRow]) -> bool:
    """Change every row of a session, and say whether it has any."""
    with _locked(_LOCK_SECONDS) as writer:
        lines = [
            line for line in _mentioning(read_lines(), session_id) if line.row.id == session_id
        ]
        writer.append([change(line.row) for line in lines], lines)
        return bool(lines)


def remove_sessions(
    session_ids: Collection[str],
    *,
    keep: Callable[[str, list[IndexRow]], object] | None = None,
    set_aside_too: bool = False,
) -> None:
    """Erase all their lines. The caller holds their claims, so no host writes them again.

    `keep` first gets each id with its rows, newest first. That is under the index's lock, because a
    rename needs no claim.
    """
    with _locked(_LOCK_SECONDS) as writer:
        if keep:
            rows: dict[str, list[IndexRow]] = {each: [] for each in session_ids}
            for row in newest_first(parse(read_lines()).rows):
                rows.get(row.id, []).append(row)
            for each, saved in rows.items():
                keep(each, saved)
        writer.compact(without=set(session_ids))
        if set_aside_too:
            index_file.forget_set_aside([each.encode() for each in session_ids])


def restore_rows(rows: Sequence[IndexRow]) -> None:
    """Undo `remove_sessions` for one session. A row that is there already stays as it is.

    A repeated deletion keeps a row twice, and the later one counts. The newest row is written
    first, so that it is there to be renamed even if this is killed.
    """
    with _locked(_LOCK_SECONDS) as writer:
        there = {line.row.slot for line in _mentioning(read_lines(), rows[0].id)}
        missing = {row.slot: row for row in rows if row.slot not in there}
        in_file_order = [*reversed(missing.values())]
        writer.append(sorted(in_file_order, key=lambda row: -row.updated), ())


def _mentioning(texts: Sequence[bytes], text: str) -> list[IndexLine]:
    """The current lines of the sessions that have `text` in some line.

    A matching line may have been replaced by a later one that does not match, so each session that
    matches is searched for again by its id.
    """
    found = containing(texts, [_needle(text)])
    ids = {row.id for row in parse(found).rows} if len(found) < len(texts) / 2 else None
    if ids is None or len(ids) > _MOST_NEEDLES:
        return parse(texts).lines
    lines = parse(containing(texts, set(map(_needle, ids)))).lines
    return [line for line in lines if line.row.id in ids]


def _needle(text: str) -> bytes:
    """Bytes that any line with `text` in it must contain, however the JSON was escaped.

    For `provider:id` they come from the id, since the two are stored in separate fields.
    """
    runs: list[str] = _NEVER_ESCAPED.findall(text.partition(":")[2] or text)
    return max(runs, key=len, default="").encode()


def _latest_lines(update: IndexRow) -> list[IndexLine]:
    """The session's lines, read from the file's end back to its last save.

    A running session saves often, so this usually reads only a small tail.
    """
    needles = {_needle(each) for each in (update.craze_id, update.session_id) if each}
    lines: list[IndexLine] = []
    for tail in index_file.tails():
        lines = parse(containing(tail, needles)).lines
        if any(line.row.slot == update.slot for line in lines):
            break
    ids = {update.id, ":".join(update.key)}
    return [
        line
        for line in lines
        if line.row.id in ids or (not update.craze_id and line.row.key == update.key)
    ]


class _Writer:
    """Changes the file. It is made only under the lock, and first repairs the file if need be."""

    def __init__(self) -> None:
        state, self._is_complete = index_file.read_state(), True
        if state and state.stamp == index_stamp():
            self._state = state
        else:
            self._repair()

    def append(self, rows: Sequence[IndexRow], earlier: Sequence[IndexLine]) -> None:
        if rows:
            self._set_state(index_file.append(rows, earlier, self._state))
            if self._state.is_overgrown:
                # The rows are saved, and a later save tries again.
                with suppress(OSError, Failure):
                    self.compact()

    def compact(self, without: Collection[str] = ()) -> None:
        self._set_state(index_file.compact(without)[0])

    def _repair(self) -> None:
        """Check a file that something else has written, and recover the sessions that it lost.

        The state is saved last, so after a kill the next writer repeats the repair.
        """
        state, rows = index_file.compact()
        if index_file.read_state() is None or len(rows) >= _FIRST_RELEASE_ROWS:
            try:
                lost = lost_rows({row.id for row in rows})
            except Failure:  # We cannot tell lost sessions from deleted ones. Doctor says why.
                lost, self._is_complete = [], False
            if lost:
                state = index_file.append(lost, (), state)
        self._set_state(state)

    def _set_state(self, state: IndexState) -> None:
        """Keep `state`, and save it unless sessions may still be missing.

        Without a saved state, the next writer looks for them again.
        """
        self._state = state
        if self._is_complete:
            index_file.save_state(state)


def _check_if_changed() -> None:
    """Repair the file before a read, if something other than craze has changed it.

    A reader that cannot write, or finds the lock held, just skips the bad lines.
    """
    state, stamp = index_file.read_state(), index_stamp()
    if (state.stamp != stamp) if state else (stamp or (craze_dir() / "journal").is_dir()):
        with suppress(Failure), _locked(_READER_LOCK_SECONDS):
            pass


@contextmanager
def _locked(seconds: float) -> Iterator[_Writer]:
    path = index_path()
    with os_errors_as(f"cannot write the session index {path}", UnwritableIndex):
        make_directories(path.parent)
        lock = lock_within(path.with_name(f"{path.name}.lock"), seconds)
        if lock is None:
            raise IndexBusy("the session index is busy — try again")
        with lock:
            yield _Writer()


def read_row_to_load(wanted: str, provider: str, known: Container[str]) -> IndexRow:
    """Find the row that `--load` names. The `Failure` says so if the session was deleted."""
    try:
        return row_to_load(rows_mentioning(wanted), wanted, provider, known)
    except NoSavedSession as missing:
        from craze.store.session_metadata import deletion_advice  # It brings in SQLite.

        raise NoSavedSession(deletion_advice(wanted) or str(missing)) from None

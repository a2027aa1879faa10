"""The runs of sessions, as their journals tell them. Everything here blocks."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from craze.store.journal_lines import DiagNote, Header
from craze.store.journal_reader import UnreadableJournal, read_journal
from craze.store.paths import craze_dir, journal_dir
from craze.system.ids import is_session_id
from protocol.frozen import frozen
from protocol.times import Time

_OPENING_LINES = 8
_START_LINES = 1000
_REPLAY, _OPENED = b'"eventType":"replay"', b'"type":"session"'


@frozen
class Run:
    path: Path
    session_id: str
    incarnation: str
    provider: str
    workspace: str
    started_at: Time
    number: int = 0
    follows: str = ""


def journal_root() -> Path:
    return craze_dir() / "journal"


def journal_paths(workspace: str | None = None) -> list[Path]:
    """Of one workspace or of all, by the time in their names."""
    if workspace is None:
        return sorted(journal_root().glob("*/*.jsonl"), key=lambda path: path.name)
    return sorted(journal_dir(workspace).glob("*.jsonl"))


def read_run(path: Path) -> Run | None:
    """None until the journal has named its session. Raises `UnreadableJournal`."""
    lines = islice(read_journal(path), _OPENING_LINES)
    if not isinstance(header := next(lines, None), Header):
        return None
    for line in lines:
        if isinstance(line, DiagNote) and line.kind == "craze_session":
            named = line.fields.get("crazeSessionId")
            if isinstance(named, str) and is_session_id(named):
                facts = header.incarnation, header.provider, header.cwd, header.ts
                return Run(path, named, *facts, header.run, header.follows)
    return None


def read_runs(paths: Iterable[Path]) -> list[Run]:
    """Each session's in order. A journal that cannot be read belongs to no session."""
    runs = []
    for path in paths:
        with suppress(UnreadableJournal):
            runs.append(read_run(path))
    return sorted(filter(None, runs), key=place_in_session)


def place_in_session(run: Run) -> tuple[int, bool, str]:
    """Orders a session's runs, though the clock was set back between them.

    Of the runs that have no number, one can only tell that the loads came after the first.
    """
    return run.number, not run.number and _is_load(run.path), run.path.name


def _is_load(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        for line in islice(file, _START_LINES):
            if _REPLAY in line or _OPENED in line:
                return _REPLAY in line
    return False

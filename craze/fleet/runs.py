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


@frozen
class Run:
    path: Path
    session_id: str
    incarnation: str
    provider: str
    workspace: str
    started_at: Time


def journal_root() -> Path:
    return craze_dir() / "journal"


def journal_paths(workspace: str | None = None) -> list[Path]:
    """Of one workspace or of all, oldest first."""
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
                return Run(path, named, header.incarnation, header.provider, header.cwd, header.ts)
    return None


def read_runs(paths: Iterable[Path]) -> list[Run]:
    """A journal that cannot be read belongs to no session."""
    runs = []
    for path in paths:
        with suppress(UnreadableJournal):
            runs.append(read_run(path))
    return [run for run in runs if run]

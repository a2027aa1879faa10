"""Finding the journals of a session, and putting its runs in order. Everything here blocks.

A run is one stretch of a session in one process, from a start or a load to the stop. It has one
journal, whose first lines name the session. To avoid opening thousands of journals, a large folder
caches each one's session in `.owners`. That file needs no lock and may be deleted: whatever it
lacks is read again.
"""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from craze.store.journal_lines import DiagNote, JournalHeader
from craze.store.journal_reader import UnreadableJournal, read_journal
from craze.store.paths import craze_dir, journal_dir
from craze.system.files import decode_text, read_bytes, remove_temporaries, replace_file
from craze.system.ids import is_session_id
from protocol.frozen import frozen
from protocol.times import Time

_OPENING_LINES = 8
_START_LINES = 1000
_REPLAY, _OPENED = b'"eventType":"replay"', b'"type":"session"'


@frozen
class Run:
    """What the first lines of a journal say of its run."""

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
    """The journals of one workspace, or of all, sorted by the time in their names."""
    if workspace is None:
        return sorted(journal_root().glob("*/*.jsonl"), key=lambda path: path.name)
    return sorted(journal_dir(workspace).glob("*.jsonl"))


def read_run(path: Path) -> Run | None:
    """Read a journal's run, or None if it has not named its session. Raises `UnreadableJournal`."""
    lines = islice(read_journal(path), _OPENING_LINES)
    if not isinstance(header := next(lines, None), JournalHeader):
        return None
    for line in lines:
        if isinstance(line, DiagNote) and line.kind == "craze_session":
            named = line.fields.get("crazeSessionId")
            if isinstance(named, str) and is_session_id(named):
                return Run(
                    path=path,
                    session_id=named,
                    incarnation=header.incarnation,
                    provider=header.provider,
                    workspace=header.cwd,
                    started_at=header.ts,
                    number=header.run,
                    follows=header.follows,
                )
    return None


def read_runs(paths: Iterable[Path]) -> list[Run]:
    """Read the runs of these journals, sorted by `run_order`. Unreadable ones are left out."""
    runs = []
    for path in paths:
        with suppress(UnreadableJournal):
            runs.append(read_run(path))
    return sorted(filter(None, runs), key=run_order)


def run_order(run: Run) -> tuple[int, bool, str]:
    """A sort key for a session's runs, which holds even if the clock was set back between them.

    The first release did not number its runs. For those, we only know that a load is not the first.
    """
    return run.number, not run.number and _is_load(run.path), run.path.name


def _is_load(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        for line in islice(file, _START_LINES):
            if _REPLAY in line or _OPENED in line:
                return _REPLAY in line
    return False


_OWNERS = ".owners"
_WORTH_SAVING = 32
"""`.owners` is rewritten once this many journals are missing from it."""


def journals_of(workspace: str | Path, session_id: str) -> list[Path]:
    """A session's journals, sorted by the time in their names."""
    folder = journal_dir(workspace)
    return [folder / name for name in names_by_session(folder).get(session_id, ())]


def all_journals() -> dict[str, list[Path]]:
    """The journals of every workspace, by session id."""
    found: dict[str, list[Path]] = {}
    for folder in journal_root().glob("*"):
        for session_id, names in names_by_session(folder).items():
            found.setdefault(session_id, []).extend(folder / name for name in names)
    return found


def names_by_session(folder: Path) -> dict[str, list[str]]:
    """The names of one folder's journals, by session id. Unreadable ones are left out."""
    try:
        names = sorted(name for name in os.listdir(folder) if name.endswith(".jsonl"))  # noqa: PTH208
    except OSError:
        return {}
    saved, sessions = _read_owners(folder), dict[str, list[str]]()
    owners = {name: owner for name in names if (owner := saved.get(name) or _owner(folder / name))}
    if len(owners.keys() - saved.keys()) >= _WORTH_SAVING:
        _write_owners(folder, owners)
    for name, owner in owners.items():
        sessions.setdefault(owner, []).append(name)
    return sessions


def forget_owners(folder: Path, session_ids: Collection[str]) -> None:
    """Remove from `.owners` the sessions whose journals have left the folder."""
    saved = _read_owners(folder)
    kept = {name: owner for name, owner in saved.items() if owner not in session_ids}
    remove_temporaries(folder / _OWNERS)
    if not kept:
        (folder / _OWNERS).unlink(missing_ok=True)
    elif kept != saved:
        _write_owners(folder, kept)


def _owner(path: Path) -> str:
    with suppress(UnreadableJournal):
        if run := read_run(path):
            return run.session_id
    return ""


def _read_owners(folder: Path) -> dict[str, str]:
    try:
        lines = decode_text(read_bytes(folder / _OWNERS)).split("\n")[:-1]
    except OSError:
        return {}
    return {name: owner for owner, _, name in (line.partition(" ") for line in lines)}


def _write_owners(folder: Path, owners: dict[str, str]) -> None:
    text = "".join(f"{owner} {name}\n" for name, owner in owners.items())
    with suppress(OSError):
        replace_file(folder / _OWNERS, os.fsencode(text), durable=False)

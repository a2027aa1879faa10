"""Which session each journal belongs to, found without opening thousands of them.

A journal names its session in its first lines, and that never changes. So a large folder keeps the
answers in `.owners`, which needs no lock and may be deleted: what it lacks is read again.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from craze.store.journal_reader import UnreadableJournal
from craze.store.paths import journal_dir
from craze.store.runs import journal_root, read_run
from craze.system.files import decode_text, read_bytes, remove_temporaries, replace_file

_OWNERS = ".owners"
_WORTH_SAVING = 32
"""How many journals are opened each time, before their owners are written down."""


def journals_of(workspace: str | Path, session_id: str) -> list[Path]:
    """A session's journals, by the time in their names. It blocks."""
    folder = journal_dir(workspace)
    return [folder / name for name in names_by_session(folder).get(session_id, ())]


def all_journals() -> dict[str, list[Path]]:
    """Each session's, from every workspace."""
    found: dict[str, list[Path]] = {}
    for folder in journal_root().glob("*"):
        for session_id, names in names_by_session(folder).items():
            found.setdefault(session_id, []).extend(folder / name for name in names)
    return found


def names_by_session(folder: Path) -> dict[str, list[str]]:
    """The journals of one folder. One that cannot be read has no session."""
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
    """For sessions whose journals have left the folder."""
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

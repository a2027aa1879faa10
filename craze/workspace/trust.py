"""`trust.json`: the folders whose own agent configuration the user allows to run.

An answer covers a whole repository, or one folder that is in none. It never covers another
repository below that folder.
"""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import field, replace
from pathlib import Path
from typing import Literal, TypeAlias

from craze.errors import Failure
from craze.store.callers import require_person
from craze.store.index import read_index
from craze.store.journal_lines import JournalHeader
from craze.store.journal_reader import read_journal
from craze.store.paths import craze_dir, display_path
from craze.store.private_records import read_private, write_private
from craze.system.environment import home_directory
from craze.system.files import os_errors_as, remove_temporaries
from craze.system.locks import require_lock
from craze.workspace.repository import Repository, find_repository, pointed_to, real_path
from protocol.codec import leftovers, member
from protocol.frozen import frozen
from protocol.times import format_time

VERSION = 1
_LOCK_SECONDS = 10
_SELDOM_CHANGED = ("description", "hooks", "objects/info", "refs/tags")

Answer: TypeAlias = Literal["trusted", "declined", "upgraded"]
"""`upgraded` also means trusted: the folder had sessions before craze began to ask."""


@frozen
class TrustDecision:
    answer: Answer
    at: str
    fingerprints: tuple[str, ...] = ()
    """If a repository at another path has any of these, it is this one, moved."""
    unknown: Mapping[str, object] = leftovers()


@frozen(kw_only=True)
class _Record:
    version: int = member(VERSION, always=True)
    folders: Mapping[str, TrustDecision] = field(default_factory=dict)
    unknown: Mapping[str, object] = leftovers()


def trust_folder(directory: str | Path) -> Path:
    """The folder whose answer holds for `directory`: its repository's main checkout, or itself."""
    repository = find_repository(directory)
    # Trusting a repository that holds the home directory would trust every download in it.
    if repository is None or real_path(home_directory()).is_relative_to(repository.root):
        return real_path(directory)
    if not _is_registered_worktree(repository):
        return repository.root
    common = repository.common_dir
    return common.parent if common.name == ".git" else common


def read_decisions() -> Mapping[str, TrustDecision]:
    """The decision for each folder, by its real path. Raises `Failure`."""
    if record := read_private(_Record, _path(), VERSION):
        return record.folders
    with _locked() as record:
        return record.folders


def decide(folder: Path, answer: Answer) -> None:
    """Save the answer for `folder`, which must come from `trust_folder`. Raises `Failure`."""
    if answer != "declined":
        require_person("trust a folder")
    with _locked() as record:
        now, old = format_time(time.time()), record.folders.get(str(folder))
        new = replace(old, answer=answer, at=now) if old else TrustDecision(answer, now)
        new = replace(new, fingerprints=_fingerprints(folder))
        write_private(_path(), replace(record, folders={**record.folders, str(folder): new}))


def move_trust(directory: str | Path) -> None:
    """If the repository of `directory` was moved, move its answer from the old path to the new."""
    marks = set(_fingerprints(folder := trust_folder(directory)))
    with suppress(Failure), _locked() as record:  # On a failure the user is asked again.
        folders = dict(record.folders)
        old = next((path for path, each in folders.items() if marks & {*each.fingerprints}), None)
        if old and str(folder) not in folders:
            folders[str(folder)] = folders.pop(old)
            write_private(_path(), replace(record, folders=folders))


def ensure_trust_file() -> None:
    """Create the file on first use, trusting the folders that had sessions before it existed.

    Call this before a new session leaves any record, or its folder would be trusted as one of
    those.
    """
    if not os.path.lexists(_upgrade_mark()):
        with suppress(Failure), _locked():  # Nothing is trusted while the file cannot be used.
            pass


def _fingerprints(folder: Path) -> tuple[str, ...]:
    """The inodes and ctimes of a few entries in `.git`. A rename keeps them, and a copy cannot."""
    found = []
    for name in _SELDOM_CHANGED:
        with suppress(OSError):
            if real_path(path := folder / ".git" / name) == path:
                status = path.lstat()
                found.append(f"{status.st_ino}:{status.st_ctime_ns}")
    return tuple(found)


def _is_registered_worktree(repository: Repository) -> bool:
    """Whether the repository lists this worktree.

    Anyone can write a `.git` file that points at a repository, but not the pointer back from it.
    """
    common, own = repository.common_dir, repository.git_dir
    return (
        own.parent == common / "worktrees"
        and os.path.lexists(common / "HEAD")
        and pointed_to(own / "gitdir") == repository.root / ".git"
    )


@contextmanager
def _locked() -> Iterator[_Record]:
    """Lock the file and yield its content. The first caller ever creates it, with `_upgraded`."""
    path = _path()
    with (
        os_errors_as(f"cannot write {display_path(path)}"),
        require_lock(path.with_name(f"{path.name}.lock"), _LOCK_SECONDS),
    ):
        remove_temporaries(path)
        if (record := read_private(_Record, path, VERSION)) is None:
            record = _Record() if os.path.lexists(_upgrade_mark()) else _upgraded()
            write_private(path, record)
        _upgrade_mark().touch(0o600)
        yield record


def _upgraded() -> _Record:
    """A first record, which trusts the folders of all earlier sessions.

    A folder that is gone is left out, since whatever is put there next is something else.
    """
    decision = TrustDecision("upgraded", format_time(time.time()))
    folders = {trust_folder(each) for each in set(_earlier_workspaces()) if os.path.isdir(each)}  # noqa: PTH112
    marked = {
        str(each): replace(decision, fingerprints=_fingerprints(each)) for each in sorted(folders)
    }
    return _Record(folders=marked)


def _earlier_workspaces() -> Iterator[str]:
    """The workspaces of earlier sessions, from both the index and the journals.

    `craze prompt` leaves only a journal, and a session with journals off leaves only a row.
    """
    with suppress(Failure):
        yield from (row.cwd for row in read_index())
    for journal in craze_dir().glob("journal/*/*.jsonl"):
        with suppress(Failure):
            header = next(read_journal(journal), None)
            if isinstance(header, JournalHeader):
                yield header.cwd


def _path() -> Path:
    return craze_dir() / "trust.json"


def _upgrade_mark() -> Path:
    """A file that says the upgrade was done, so deleting `trust.json` then trusts nothing."""
    return craze_dir() / "trust.upgraded"

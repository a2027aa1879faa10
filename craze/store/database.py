"""A SQLite file that many processes share. Each use of it is one transaction, and blocks."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from craze.errors import Failure
from craze.store.paths import craze_dir, display_path
from craze.system.directories import make_directories
from craze.system.files import os_error_text, os_errors_as
from protocol.frozen import frozen

T = TypeVar("T")
_BUSY_SECONDS = 60
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class DamagedDatabase(Failure):
    """The file is not a database, or no longer a sound one. It is left as it is."""

    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{display_path(path)} is damaged: {cause}")
        self.path = path


@frozen
class Database:
    name: str
    versions: tuple[tuple[str, ...], ...]
    """For each version, the statements that upgrade the one before. Only ever append to this."""

    @property
    def path(self) -> Path:
        return craze_dir() / self.name

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Open a read transaction. A missing file reads as empty, and is not created.

        Raises `Failure`.
        """
        with self._open(self.path if os.path.lexists(self.path) else None, "DEFERRED") as db:
            yield db

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Open a write transaction, after other writers. If the block raises, nothing is written.

        Raises `Failure`.
        """
        with self._open(self.path, "IMMEDIATE") as db:
            yield db

    def afresh_if_damaged(self, use: Callable[[], T]) -> T:
        """Call `use`, and if this file turns out to be damaged, delete it and call `use` again.

        This is only for a file whose content can be lost. Damage to another database is raised.
        """
        try:
            return use()
        except DamagedDatabase as damage:
            if damage.path != self.path:
                raise
        self.discard()
        return use()

    def discard_if_older(self) -> None:
        """Delete the file if it has an older version.

        This is only for a file whose content can be lost, and that no other process is using.
        """
        if not os.path.lexists(self.path):
            return
        with suppress(sqlite3.Error):  # The next transaction reports the error.
            with closing(_connect(self.path)) as db:
                version = self._version(db)
            if version < len(self.versions):
                self.discard()

    def discard(self) -> None:
        with os_errors_as(f"cannot remove {display_path(self.path)}"):
            for name in (f"{self.name}-journal", self.name):
                (craze_dir() / name).unlink(missing_ok=True)

    @contextmanager
    def _open(self, path: Path | None, lock: str) -> Iterator[sqlite3.Connection]:
        try:
            with closing(_connect(path)) as db:
                self._upgrade(db)
                db.execute(f"BEGIN {lock}")
                yield db
                db.execute("COMMIT")
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED:
                raise DamagedDatabase(self.path, error) from None
            raise Failure(f"cannot use {display_path(self.path)}: {error}") from None

    def _upgrade(self, db: sqlite3.Connection) -> None:
        if self._version(db) < len(self.versions):
            db.execute("BEGIN IMMEDIATE")
            # Read the version again: another process may have upgraded the file meanwhile.
            for statements in self.versions[self._version(db) :]:
                for statement in statements:
                    db.execute(statement)
            db.execute(f"PRAGMA user_version = {len(self.versions)}")
            db.execute("COMMIT")

    def _version(self, db: sqlite3.Connection) -> int:
        version: int = db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(self.versions):
            raise Failure(f"{display_path(self.path)} was written by a newer craze")
        return version


def _connect(path: Path | None) -> sqlite3.Connection:
    if path and not os.path.lexists(path):
        _create_private(path)
    db = sqlite3.connect(path or ":memory:", timeout=_BUSY_SECONDS, isolation_level=None)
    db.execute("PRAGMA secure_delete = ON")
    return db


def _create_private(path: Path) -> None:
    """Create an empty file with mode 0600, unless it exists.

    An existing file is never opened: closing a descriptor of it would drop all the locks that
    SQLite holds on it in this process.
    """
    try:
        make_directories(path.parent)
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        pass
    except OSError as error:
        raise Failure(f"cannot create {display_path(path)}: {os_error_text(error)}") from None

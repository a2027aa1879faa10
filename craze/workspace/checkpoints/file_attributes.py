"""Recording what a git tree cannot hold of a file: its permissions, owner and hard links.

Only unusual ones are recorded, in a list that only grows.
"""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from craze.workspace.checkpoints.store import name_of_blob
from craze.workspace.git import join_paths, split_paths

_NAME = "attributes"
_USUAL_MODES = (0o644, 0o664, 0o755, 0o775)


@dataclass
class FileAttributes:
    mode: int | None = None
    """The permissions that the file always had, so one that was ever private is restored private.
    """
    owner: tuple[int, int] | None = None
    links: set[tuple[int, str]] = field(default_factory=set)
    """The file's inode and blob id, for each time that it was seen with other hard links."""


def is_unusual(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and (
        stat.S_IMODE(status.st_mode) not in _USUAL_MODES
        or (status.st_uid, status.st_gid) != (os.geteuid(), os.getegid())
        or status.st_nlink > 1
    )


def record_attributes(folder: Path, root: Path, files: Mapping[bytes, os.stat_result]) -> None:
    """Append the attributes of `files` to the list in `folder`. Raises `OSError`."""
    records = set()
    for path, status in files.items():
        with suppress(FileNotFoundError):
            link = b"0 -"
            if status.st_nlink > 1:
                content = (root / os.fsdecode(path)).read_bytes()
                link = b"%d %s" % (status.st_ino, name_of_blob(content).encode())
            numbers = (status.st_mode & 0o777, status.st_uid, status.st_gid)
            records.add(b"%o %d %d %s %s" % (*numbers, link, path))
    if records and (added := records.difference(_records(folder / _NAME))):
        with (folder / _NAME).open("ab") as file:
            file.write(b"\0" + join_paths(added))  # The NUL ends any half-written record.


def read_attributes(folder: Path) -> dict[bytes, FileAttributes]:
    """Each path's recorded attributes. The first release kept only a list of private files."""
    found = {path: FileAttributes(0o600) for path in _records(folder / "private")}
    for record in _records(folder / _NAME):
        with suppress(ValueError):
            mode, user, group, inode, blob, path = record.split(b" ", 5)
            known = found.setdefault(path, FileAttributes())
            known.mode = int(mode, 8) & (0o777 if known.mode is None else known.mode)
            known.owner = int(user), int(group)
            known.links.add((int(inode), blob.decode()))
    return found


def _records(path: Path) -> list[bytes]:
    with suppress(FileNotFoundError):
        return split_paths(path.read_bytes())
    return []

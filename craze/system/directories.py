"""Making and checking private directories, and removing directory trees.

A private directory is one that no other user can read, enter or replace.
"""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from craze.errors import Failure
from craze.system.files import os_error_text

SOCKET_PATH_BYTES = 100


class UnusableDirectory(Failure):
    """A directory cannot be made, or cannot be trusted. It is never repaired."""


def private_directory(path: Path, *, own_group_ok: bool = False) -> Path:
    """Create `path` with mode 0700 if need be, check it and its ancestors, and return it resolved.

    With `own_group_ok`, an ancestor that we own may be writable by its group, as many home
    directories are. Raises `UnusableDirectory`.
    """
    try:
        parent = path.parent.resolve(strict=True)
        for ancestor in (parent, *parent.parents):
            _refuse(ancestor, ancestor_fault(ancestor.stat(), os.geteuid(), own_group_ok))
        directory = parent / path.name
        with suppress(FileExistsError):
            directory.mkdir(0o700)
        _refuse(directory, private_fault(directory.lstat(), os.geteuid()))
    except OSError as error:
        raise UnusableDirectory(f"cannot use {path}: {os_error_text(error)}") from None
    except RuntimeError:
        raise UnusableDirectory(f"cannot use {path}: its symbolic links form a loop") from None
    return directory


def make_directories(path: Path) -> None:
    """Create `path` and its missing ancestors, each with mode 0700. What exists is left alone."""
    for directory in reversed([each for each in (path, *path.parents) if not each.is_dir()]):
        directory.mkdir(0o700, exist_ok=True)


def private_fault(status: os.stat_result, uid: int) -> str | None:
    """Why a directory is not private to `uid`, or None if it is."""
    if stat.S_ISLNK(status.st_mode):
        return "it is a symbolic link"
    if not stat.S_ISDIR(status.st_mode):
        return "it is not a directory"
    if status.st_uid != uid:
        return f"it belongs to another user (uid {status.st_uid})"
    if (mode := status.st_mode & 0o777) != 0o700:
        return f"its mode is {mode:04o} and must be 0700"
    return None


def ancestor_fault(status: os.stat_result, uid: int, own_group_ok: bool) -> str | None:
    """Why another user could replace what lies below a directory, or None if nobody could."""
    if status.st_uid not in (0, uid):
        return f"it belongs to another user (uid {status.st_uid})"
    others = stat.S_IWOTH | (0 if own_group_ok and status.st_uid == uid else stat.S_IWGRP)
    if status.st_mode & others and not status.st_mode & stat.S_ISVTX:
        return "other users can write to it"
    return None


def check_socket_path(path: Path) -> None:
    """Refuse a path that does not fit in a socket address on every system."""
    if (size := len(os.fsencode(path))) > SOCKET_PATH_BYTES:
        raise UnusableDirectory(
            f"the socket path {path} is {size} bytes, over the limit of {SOCKET_PATH_BYTES}: "
            "set CRAZE_RUNTIME_DIR to a shorter directory"
        )


def _refuse(directory: Path, fault: str | None) -> None:
    if fault:
        raise UnusableDirectory(f"cannot use {directory}: {fault}")


def remove_tree(root: Path) -> None:
    """Remove a tree, even one with read-only folders as in Go's module cache. Raises `OSError`."""
    try:
        shutil.rmtree(root)
    except PermissionError:
        for parent, names, _ in os.walk(root):
            for folder in (Path(parent, name) for name in names):
                with suppress(OSError):
                    if not folder.is_symlink():
                        folder.chmod(stat.S_IRWXU)
        shutil.rmtree(root)

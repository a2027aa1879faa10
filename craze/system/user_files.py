"""Changing the content of a user's file while keeping its owner, mode and links."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from craze.system.files import os_error_text

_NOT_ALLOWED = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EINVAL, errno.EBUSY)
"""These mean that the folder takes no new file, we cannot set the owner, or the file is a mount."""


def change_content(path: Path, data: bytes, *, keep_links: bool = True) -> None:
    """Give a regular file new content. Its owner, mode, extended attributes and hard links stay.

    A copy is renamed over the file where that keeps them all. Otherwise the file is overwritten.
    After an `OSError` it has its old content, or else the error names a copy of that.
    """
    if not (keep_links and path.lstat().st_nlink > 1):
        with _unless_not_allowed():
            _replace(path, data)
            return
    _overwrite(path, data)


def _replace(path: Path, data: bytes) -> None:
    status, copy = path.lstat(), _write_beside(path, data)
    try:
        os.chown(copy, status.st_uid, status.st_gid)
        shutil.copystat(path, copy)
        os.utime(copy)  # Otherwise a build would take the file for unchanged.
        copy.replace(path)
    finally:
        copy.unlink(missing_ok=True)


def _overwrite(path: Path, data: bytes) -> None:
    """Write into the file itself.

    In case we are killed halfway, a backup lies beside it meanwhile, if the folder allows that.
    """
    with os.fdopen(os.open(path, os.O_RDWR | os.O_NOFOLLOW), "rb") as file:
        old, backup = file.read(), None
        with _unless_not_allowed():
            backup = _write_beside(path, old)
        try:
            _fill(file.fileno(), data)
        except OSError as error:
            try:
                _fill(file.fileno(), old)
            except OSError:
                kept, backup = f"in {backup}" if backup else "damaged", None
                raise OSError(
                    error.errno, f"{os_error_text(error)}; its old content is {kept}"
                ) from None
            raise
        finally:
            if backup:
                backup.unlink()


def _write_beside(path: Path, data: bytes) -> Path:
    copy = path.with_name(f".craze-{os.urandom(4).hex()}")
    descriptor = os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        _fill(descriptor, data)
    except OSError:
        with suppress(OSError):
            copy.unlink()
        raise
    finally:
        os.close(descriptor)
    return copy


def _fill(descriptor: int, data: bytes) -> None:
    """Write `data` over the file, and truncate it last.

    On a full disk, the blocks that the old content needs are then still there to restore it.
    """
    written, view = 0, memoryview(data)
    while written < len(data):
        written += os.pwrite(descriptor, view[written:], written)
    os.ftruncate(descriptor, len(data))
    os.fsync(descriptor)


@contextmanager
def _unless_not_allowed() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _NOT_ALLOWED:
            raise

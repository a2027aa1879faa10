"""Replacing a file atomically, and reading one in whatever form people saved it."""

import errno
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import webencodings

from craze.errors import Failure

_COARSEST_MTIME = 1.0


def replace_file(path: Path, data: bytes, *, mode: int = 0o600, durable: bool = True) -> None:
    """Replace a file atomically: a reader sees either the old content or the new.

    With `durable`, that also holds after a power cut.
    """
    temporary = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with os.fdopen(descriptor, "wb") as file:
            os.fchmod(descriptor, mode)
            file.write(data)
            if durable:
                file.flush()
                os.fsync(descriptor)
        temporary.replace(path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise


def remove_temporaries(path: Path) -> None:
    """Remove the temporary files that killed writers left of `replace_file(path, ...)`.

    The caller must make sure that no writer is running.
    """
    for temporary in path.parent.glob(f".{path.name}.*.tmp"):
        temporary.unlink(missing_ok=True)


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    """Read a regular file of at most `limit` bytes, or raise `OSError`.

    A pipe or a device is refused, so the call cannot hang.
    """
    return read_open_file(os.open(path, os.O_RDONLY | os.O_NONBLOCK), path, limit)


def read_open_file(descriptor: int, path: Path, limit: int | None = None) -> bytes:
    """Like `read_bytes`, for a file that is already open. It closes the descriptor."""
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "not a regular file", str(path))
        if limit is not None and status.st_size > limit:
            raise too_large(limit)
        with os.fdopen(descriptor, "rb", buffering=0, closefd=False) as file:
            return file.readall()[:limit]  # `read(limit)` would allocate all of `limit`.
    finally:
        os.close(descriptor)


def read_text(path: Path, limit: int | None = None) -> str:
    """Read a file with `read_bytes`, and decode it with `decode_text`."""
    return decode_text(read_bytes(path, limit))


def decode_text(data: bytes, errors: str = "replace") -> str:
    """Decode UTF-8, or what a byte order mark says. Every kind of line ending becomes a newline."""
    text, _ = webencodings.decode(data, "utf-8", errors)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def strict_text(data: bytes) -> str | None:
    """Decode as `decode_text` does. Return None for an invalid byte or a NUL, as in binary data."""
    try:
        text = decode_text(data, "strict")
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text


def encode_like(original: bytes, text: str) -> bytes:
    """Encode `text` with the encoding, byte order mark and line endings that `original` has."""
    old_text, encoding = webencodings.decode(original, "utf-8")
    mark = webencodings.encode("\ufeff", encoding)
    data = webencodings.encode(text.replace("\n", "\r\n") if "\r\n" in old_text else text, encoding)
    return mark + data if original.startswith(mark) else data


def sync_file(path: Path) -> None:
    """Block until a file's content, or a folder's entries, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def file_identity(path: Path) -> tuple[int, int] | None:
    """The device and inode at `path`, or None if there is nothing."""
    try:
        status = path.lstat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def too_large(limit: int) -> OSError:
    """The error for input past a limit; its `errno` is `EFBIG`."""
    return OSError(errno.EFBIG, f"larger than {limit:,} bytes")


def error_text(error: Exception) -> str:
    """Like `os_error_text`, for a handler that catches other errors too."""
    return os_error_text(error) if isinstance(error, OSError) else str(error)


def os_error_text(error: OSError) -> str:
    """An error's cause without its number or path, to end a sentence: `no space left on device`."""
    text = error.strerror or str(error)
    return text[:1].lower() + text[1:] if text[1:2].islower() else text


@contextmanager
def os_errors_as(prefix: str, kind: type[Failure] = Failure) -> Iterator[None]:
    """Raise an `OSError` of the block as `kind`, with the text `PREFIX: CAUSE`."""
    try:
        yield
    except OSError as error:
        raise kind(f"{prefix}: {os_error_text(error)}") from None


def folder_stamp(folder: Path) -> float | None:
    """A value that changes when a file in `folder` is replaced or removed. It costs one `stat`.

    It is None just after a change, since another within the same step of the file system's clock
    would not show.
    """
    try:
        modified = folder.stat().st_mtime
    except OSError:
        return 0.0
    return modified if abs(time.time() - modified) > _COARSEST_MTIME else None

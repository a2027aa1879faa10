"""Replacing a file all at once, and reading one as people save it."""

import codecs
import errno
import os
import stat
from pathlib import Path

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # Before UTF-16, whose mark it starts with.
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    b"": "utf-8",
}


def replace_file(path: Path, data: bytes, *, mode: int = 0o600, durable: bool = True) -> None:
    """Readers see the old content or the new. If `durable`, so does whoever boots after a crash."""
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
    """Remove what killed writers left of `replace_file(path, ...)`. No writer may be at work."""
    for temporary in path.parent.glob(f".{path.name}.*.tmp"):
        temporary.unlink(missing_ok=True)


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    """A file of at most `limit` bytes, or an `OSError`. A pipe or a device cannot hang it."""
    return read_open_file(os.open(path, os.O_RDONLY | os.O_NONBLOCK), path, limit)


def read_open_file(descriptor: int, path: Path, limit: int | None = None) -> bytes:
    """`read_bytes` for a file that is already open. It is closed afterwards."""
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "not a regular file", str(path))
        if limit is not None and status.st_size > limit:
            raise too_large(limit)
        with os.fdopen(descriptor, "rb", closefd=False) as file:
            return file.read(limit)
    finally:
        os.close(descriptor)


def read_text(path: Path, limit: int | None = None) -> str:
    """`read_bytes`, through `decode_text`."""
    return decode_text(read_bytes(path, limit))


def decode_text(data: bytes, errors: str = "replace") -> str:
    """UTF-8, or what a byte order mark says, with every kind of line ending as a newline.

    `strict` also refuses NUL, or UTF-16 without its mark would pass for UTF-8.
    """
    mark, encoding = encoding_of(data)
    text = data[len(mark) :].decode(encoding, errors)
    if errors == "strict" and "\0" in text:
        raise UnicodeDecodeError(encoding, data, at := data.index(0), at + 1, "NUL")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def encode_like(original: bytes, text: str) -> bytes:
    """`text` with the encoding, byte order mark and line endings that `original` has."""
    mark, encoding = encoding_of(original)
    has_crlf = "\r\n".encode(encoding) in original
    return mark + (text.replace("\n", "\r\n") if has_crlf else text).encode(encoding)


def encoding_of(data: bytes) -> tuple[bytes, str]:
    """The byte order mark that `data` starts with, if any, and the encoding of the rest."""
    return next(each for each in _MARKS.items() if data.startswith(each[0]))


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


def os_error_text(error: OSError) -> str:
    """The cause alone, to end a sentence with: `no space left on device`."""
    text = error.strerror or str(error)
    return text[:1].lower() + text[1:] if text[1:2].islower() else text

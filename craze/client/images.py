"""Pasted images: recognising their paths, and scaling them to a size that can be sent."""

import shlex
from pathlib import Path
from urllib.parse import unquote, urlsplit

from craze.errors import Failure
from craze.store.attachments import save_attachment
from craze.system.environment import home_directory
from craze.system.files import os_error_text, read_bytes
from craze.system.images import SOURCE_BYTES, decode_image, scaled_copy
from protocol.text import KIB

_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp")
_LEAST_SIDE = 8


def image_paths(paste: str) -> list[Path]:
    """Return the files that a paste names, if it holds only absolute paths of images."""
    if len(paste) > 16 * KIB or not paste.lower().rstrip("'\" \n").endswith(_SUFFIXES):
        return []
    try:
        words = shlex.split(paste)
    except ValueError:
        words = []
    for reading in (words, paste.strip().split("\n")):
        paths = [_path(word.strip()) for word in reading]
        if paths and all(path.is_absolute() and path.suffix.lower() in _SUFFIXES for path in paths):
            return paths
    return []


def attach_image(source: Path | bytes) -> Path:
    """Save a scaled copy without metadata, and return its path.

    This blocks, so call it in a thread. Raises `Failure` with the reason.
    """
    try:
        data = read_bytes(source, SOURCE_BYTES) if isinstance(source, Path) else source
    except OSError as error:
        raise Failure(os_error_text(error)) from None
    return save_attachment(*scaled_copy(decode_image(data, _LEAST_SIDE)))


def _path(word: str) -> Path:
    if word.startswith("file://"):
        return Path(unquote(urlsplit(word).path) if word.startswith("file:///") else word)
    return home_directory() / word[2:] if word.startswith("~/") else Path(word)

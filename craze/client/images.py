"""Pasted images: recognising their paths, and scaling them to a size that can be sent."""

import io
import shlex
import warnings
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from craze.errors import Failure
from craze.store.attachments import save_attachment
from craze.system.environment import home_directory
from craze.system.files import os_error_text, read_bytes
from protocol.text import KIB, MIB

if TYPE_CHECKING:
    from PIL.Image import Image

_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp")
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP")
_SOURCE_BYTES, _SOURCE_PIXELS, _LEAST_SIDE = 20 * MIB, 50_000_000, 8
_SENT_BYTES, _SENT_SIDE = 3840 * KIB, 2000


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
    from PIL import Image, ImageOps

    try:
        data = read_bytes(source, _SOURCE_BYTES) if isinstance(source, Path) else source
    except OSError as error:
        raise Failure(os_error_text(error)) from None
    if len(data) > _SOURCE_BYTES:
        raise Failure("it is larger than 20 MiB")
    try:
        with warnings.catch_warnings(action="ignore"):  # The size is checked below.
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if min(image.size) < _LEAST_SIDE or image.width * image.height > _SOURCE_PIXELS:
            raise Failure("it must be at least 8×8 and at most 50 megapixels")
        is_photo = image.format == "JPEG"
        upright = ImageOps.exif_transpose(image)
        pixels = upright.convert("RGBA" if upright.has_transparency_data else "RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise Failure("it is not an image that can be read") from None
    return save_attachment(*_encoded(pixels, is_photo))


def _encoded(image: "Image", is_photo: bool) -> tuple[bytes, str]:
    """Return the image's bytes and file suffix, shrinking it until it fits the size limit."""
    image.info.clear()
    side = _SENT_SIDE
    formats = [("JPEG", ".jpg")] if is_photo else [("PNG", ".png"), ("JPEG", ".jpg")]
    while True:
        image.thumbnail((side, side))
        for kind, suffix in formats:
            file = io.BytesIO()
            (image.convert("RGB") if kind == "JPEG" else image).save(file, kind, quality=88)
            if file.tell() <= _SENT_BYTES:
                return file.getvalue(), suffix
        side = side * 3 // 4


def _path(word: str) -> Path:
    if word.startswith("file://"):
        return Path(unquote(urlsplit(word).path) if word.startswith("file:///") else word)
    return home_directory() / word[2:] if word.startswith("~/") else Path(word)

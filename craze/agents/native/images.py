"""Recognising image files, and encoding them for a model."""

import base64
import re

from craze.llm.api.messages import Image
from protocol.text import MIB

IMAGE_BYTES = 15 * MIB // 4
"""5 MiB once it is base64, which is the lowest limit among the services."""

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}


def media_type(data: bytes) -> str:
    """The media type of an image, judged by its first bytes. Empty if `data` is no image."""
    return next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, data, re.DOTALL)), "")


def as_image(data: bytes) -> Image:
    return Image(media_type(data), base64.b64encode(data).decode())

"""Recognising image files, and encoding them for a model."""

import base64
import re

from craze.llm.api.messages import Image
from craze.system.images import SENT_BYTES, SENT_SIDE, decode_image, scaled_copy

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
    """Encode an image, scaled down if need be. This blocks, and raises `Failure` if it is damaged.

    An image that a service refuses would stay in the conversation, and fail every later turn.
    """
    image = decode_image(data)
    if max(image.size) > SENT_SIDE or len(data) > SENT_BYTES or not media_type(data):
        data, _ = scaled_copy(image)
    return Image(media_type(data), base64.b64encode(data).decode())

"""Scaling an image to a size that every model service takes.

These functions block, and raise `Failure` with the reason. Pillow is imported at the first image.
"""

import io
import warnings
from typing import TYPE_CHECKING

from craze.errors import Failure
from protocol.text import KIB, MIB

if TYPE_CHECKING:
    from PIL.Image import Image

SOURCE_BYTES = 20 * MIB
SENT_BYTES = 3840 * KIB
"""5 MiB once it is base64, which is the lowest limit among the services."""
SENT_SIDE = 2000
"""Anthropic takes 8000 pixels, but only 2000 once a conversation has more than 20 images."""
_SOURCE_PIXELS = 50_000_000
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP")


def decode_image(data: bytes, least_side: int = 1) -> "Image":
    from PIL import Image

    if len(data) > SOURCE_BYTES:
        raise Failure("it is larger than 20 MiB")
    try:
        with warnings.catch_warnings(action="ignore"):  # The size is checked below.
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if min(image.size) < least_side or image.width * image.height > _SOURCE_PIXELS:
            raise Failure(
                f"it must be at least {least_side}×{least_side} and at most 50 megapixels"
            )
        image.load()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise Failure("it is not an image that can be read") from None
    return image


def scaled_copy(source: "Image") -> tuple[bytes, str]:
    """Return the bytes and file suffix of an upright copy without metadata, within the limits."""
    from PIL import ImageOps

    try:
        upright = ImageOps.exif_transpose(source)
        image = upright.convert("RGBA" if upright.has_transparency_data else "RGB")
    except (OSError, ValueError, SyntaxError):
        raise Failure("it is not an image that can be read") from None
    is_photo = source.format == "JPEG"
    image.info.clear()
    side = SENT_SIDE
    formats = [("JPEG", ".jpg")] if is_photo else [("PNG", ".png"), ("JPEG", ".jpg")]
    while True:
        image.thumbnail((side, side))
        for kind, suffix in formats:
            file = io.BytesIO()
            (image.convert("RGB") if kind == "JPEG" else image).save(file, kind, quality=88)
            if file.tell() <= SENT_BYTES:
                return file.getvalue(), suffix
        side = side * 3 // 4

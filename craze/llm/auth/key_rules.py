"""The rules for a usable key: it must fit in a header, and be safe to redact."""

from craze.system.redaction import MARKER
from protocol.text import KIB, size

LONGEST_KEY = 8 * KIB
_SHORTEST_KEY = 8


def key_fault(key: str) -> str | None:
    """Why a key is unusable, as words to follow "the key", or None. It never quotes the key."""
    if not key:
        return "is empty"
    if size(key) < _SHORTEST_KEY:
        return f"is shorter than {_SHORTEST_KEY} bytes"
    if size(key) > LONGEST_KEY:
        return f"is longer than {LONGEST_KEY // KIB} KiB"
    if _overlaps_marker(key):
        return "overlaps craze's redaction marker"
    if not (key.isascii() and key.isprintable()):
        return "holds a character that is not printable ASCII"
    return None


def _overlaps_marker(key: str) -> bool:
    """Whether the redaction marker and the text beside it could spell the key again."""
    cuts = range(1, len(MARKER))
    at_an_end = any(key.startswith(MARKER[cut:]) or key.endswith(MARKER[:cut]) for cut in cuts)
    return at_an_end or key in MARKER or MARKER in key

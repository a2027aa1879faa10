"""Making untrusted text safe for a terminal, and fitting it to a width in cells."""

import re
from collections.abc import Iterable

from protocol.patterns import lazy_pattern
from protocol.text import ELLIPSIS

TITLE_CHARS = 120
_LONGEST_STRING = 4096
_ROW_SOURCE_CHARS = 4 * _LONGEST_STRING

_CSI = r"(?:\x1b\[|\x9b)[0-?]{0,64}[ -/]{0,8}"
_STRING = rf"(?:\x1b[\]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\n\x1b\x80-\x9f]{{0,{_LONGEST_STRING}}}+"
_ESCAPE = r"\x1b[ -/]{0,8}"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"

# `re` compiles these when they are first used. That takes 3 ms, and most text never needs them.
_UNSAFE = rf"{_CSI}[@-~]|{_STRING}(?:\x07|\x9c|\x1b\\)|{_ESCAPE}[0-~]|{_CONTROL}"
_UNFINISHED = rf"(?:{_CSI}|{_STRING}\x1b?|{_ESCAPE})\Z"
_HIDING = r"[\x1b\x80-\x9f\u202a-\u202e\u2066-\u2069]|\r(?=[^\n])"
_SURROGATE = r"[\ud800-\udfff]"
_INVISIBLE = r"[\u200b\u2060\ufeff]"
_HAS_CONTROL = lazy_pattern(_CONTROL)


def strip_controls(text: str) -> str:
    """`text` without escape sequences, bidi overrides, or controls other than newline and tab.

    A string sequence, such as OSC, that is not closed on its line loses only its opening bytes, so
    it cannot hide the text that follows.
    """
    if not text.isascii():
        text = re.sub(_SURROGATE, "\ufffd", text)
    return re.sub(_UNSAFE, "", text) if _HAS_CONTROL.search(text) else text


def spell_escapes(text: str) -> str:
    """Write out what starts an escape sequence or reverses text, in something that a user approves.

    `strip_controls` would remove a whole sequence, and with it any command that is inside. A lone
    carriage return is written out too, since it can end a comment in the middle of a line.
    """
    return re.sub(_HIDING, lambda found: ascii(found[0])[1:-1], text)


class ControlStripper:
    """Applies `strip_controls` to text in chunks, with the same result wherever they are cut."""

    def __init__(self) -> None:
        self._held = ""

    def feed(self, chunk: str) -> str:
        """Return what can be shown now. An unfinished sequence is held back until it ends."""
        text = self._held + chunk
        unfinished = re.search(_UNFINISHED, text) if _HAS_CONTROL.search(text) else None
        end = unfinished.start() if unfinished else len(text)
        self._held = text[end:]
        return strip_controls(text[:end])

    def flush(self) -> str:
        """Return what was still held back when the text ended."""
        held, self._held = self._held, ""
        return strip_controls(held)


def text_lines(text: str) -> list[str]:
    return strip_controls(text).rstrip("\n").expandtabs(4).split("\n")


def row_text(text: str, cells: int = 200) -> str:
    """The first line of `text` that is not blank, fit for one row of a list."""
    lines = strip_controls(text.lstrip()[:_ROW_SOURCE_CHARS]).lstrip().splitlines()
    return cut_cells(lines[0].rstrip().expandtabs(4), cells) if lines else ""


def clean_title(text: str) -> str:
    """A session's title: one line of visible text, of at most 120 characters."""
    return " ".join(re.sub(_INVISIBLE, "", strip_controls(text)).split())[:TITLE_CHARS].rstrip()


def cells(text: str) -> int:
    """How many terminal cells a line of text takes. The text must have no controls."""
    if text.replace(ELLIPSIS, "").isascii():
        return len(text)
    try:
        import wcwidth

        return wcwidth.width(text, control_codes="ignore")
    except ImportError:  # craze is being reinstalled, which a running host must survive.
        return len(text)


def cut_cells(text: str, n: int, mark: str = ELLIPSIS) -> str:
    """`text` if it fits in `n` cells, else its start and `mark`."""
    if cells(text) <= n:
        return text
    room = n - cells(mark)
    if room < 0:
        return ""
    if text.isascii():
        return text[:room] + mark
    try:
        import wcwidth

        return "".join(_fitting(wcwidth.iter_graphemes(text), room)) + mark
    except ImportError:  # As in `cells`.
        return text[:room] + mark


def cut_cells_left(text: str, n: int, mark: str = ELLIPSIS) -> str:
    """`text` if it fits in `n` cells, else `mark` and its end."""
    if cells(text) <= n:
        return text
    room = n - cells(mark)
    if room < 0:
        return ""
    if text.isascii():
        return mark + text[len(text) - room :]
    import wcwidth

    return mark + "".join(reversed(_fitting(wcwidth.iter_graphemes_reverse(text), room)))


def pad_cells(text: str, n: int) -> str:
    """`text` in exactly `n` cells: cut if it is wider, else followed by spaces."""
    fitted = cut_cells(text, n)
    return fitted + " " * (n - cells(fitted))


def _fitting(graphemes: Iterable[str], room: int) -> list[str]:
    kept = []
    for grapheme in graphemes:
        room -= cells(grapheme)
        if room < 0:
            break
        kept.append(grapheme)
    return kept

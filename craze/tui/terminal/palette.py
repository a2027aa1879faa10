"""Turning styles and frames into urwid's attributes and canvas, in the terminal's colours."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Final

from urwid import AttrSpec, Canvas

from craze.tui.frame import Frame
from craze.tui.text.spans import Line, Style, pad
from craze.tui.themes import Theme
from protocol.frozen import frozen

TRUE_COLOUR: Final = 16_777_216
_BASIC = {
    "dim": "dark gray",
    "faint": "dark gray",
    "border": "dark gray",
    "accent": "brown",
    "teal": "dark cyan",
    "ok": "dark green",
    "warn": "brown",
    "err": "dark red",
    "purple": "dark magenta",
}
_WITHOUT_TINT = {"added": "ok", "added_word": "ok", "removed": "err", "removed_word": "err"}
"""The text colour that stands in for each background of a diff, where that cannot be drawn."""


@frozen
class Palette:
    theme: Theme
    colours: int
    background: bool
    """Whether the theme's own background and plain text colour are used."""

    def attribute(self, style: Style) -> AttrSpec:
        if style.bg in _WITHOUT_TINT and not (self.background and self.colours == TRUE_COLOUR):
            style = _without_tint(style)
        effects = {
            "bold": style.bold,
            "italics": style.italic,
            "underline": style.underline,
            "strikethrough": style.strike,
            "standout": style.bg == "selection" and self.colours < 256,
        }
        front = ",".join([self._front(style.fg), *(name for name, on in effects.items() if on)])
        return AttrSpec(front, self._back(style.bg), TRUE_COLOUR, hyperlink=style.link or None)

    def _front(self, role: str) -> str:
        if self.colours < 256:
            return _BASIC.get(role, "default") if self.colours > 1 else "default"
        return (
            self.theme.hex(role) if self.background or role not in ("fg", "bright") else "default"
        )

    def _back(self, role: str) -> str:
        # The nearest of 256 colours to a faint tint is either grey or garish.
        is_tint = role not in ("", "selection") and self.colours < TRUE_COLOUR
        if self.colours < 256 or not (self.background or role == "selection"):
            return "default"
        return self.theme.hex("bg" if is_tint or not role else role)


def _without_tint(style: Style) -> Style:
    """Tell a changed line by the colour of its plain text, and a changed word by an underline."""
    if style.bg.endswith("_word"):
        return style._replace(fg=_WITHOUT_TINT[style.bg], bold=True, underline=True)
    return style._replace(fg=_WITHOUT_TINT[style.bg]) if style.fg == "fg" else style


class FrameCanvas(Canvas):
    """A frame as an urwid canvas, which urwid compares with the last one and draws."""

    def __init__(self, frame: Frame, width: int, palette: Palette) -> None:
        super().__init__()
        self._lines, self._width, self._palette = frame.lines, width, palette
        self.cursor = frame.cursor

    def rows(self) -> int:
        return len(self._lines)

    def cols(self) -> int:
        return self._width

    def content(self, *_: Any, **__: Any) -> Iterator[Any]:
        return (_row(line, self._width, self._palette) for line in self._lines)


@lru_cache(maxsize=256)
def _row(line: Line, width: int, palette: Palette) -> list[tuple[AttrSpec, None, bytes]]:
    spans = (span for span in pad(line, width) if span.text)
    return [(_attribute(palette, span.style), None, span.text.encode()) for span in spans]


_attribute = lru_cache(maxsize=512)(Palette.attribute)

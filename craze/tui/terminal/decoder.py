"""`Decoder`: turns urwid's names for keys and mouse actions into the TUI's input events."""

import re
from collections.abc import Iterable
from typing import Any

from craze.tui.events import Input, Key, Mouse, MouseAction, Paste
from craze.tui.keymap import canonical

_RENAMED = {" ": "space", "page up": "pgup", "page down": "pgdn"}
_PASTED = {"enter": "\r", "ctrl j": "\n", "tab": "\t"}
_MOUSE: dict[tuple[str, int], MouseAction] = {
    ("press", 1): "press",
    ("press", 4): "wheel up",
    ("press", 5): "wheel down",
    ("drag", 1): "drag",
    ("drag", 4): "hover",
    ("release", 0): "release",
    ("release", 1): "release",
}
_CTRL_J = b"\x1b[106;5u"
# A key in the kitty protocol: `CSI key : shifted key : key on the US layout ; modifiers u`.
_WITH_US_KEY = re.compile(rb"\x1b\[(\d{1,7}):\d*:(\d{1,3});(\d{1,3})u")
_ALT_CTRL_OR_SUPER = 0b1110


def respelled(raw: bytes) -> bytes:
    """Rewrite the keys that urwid would misread.

    It takes Ctrl+J for Enter. And it names a chord by the layout's own letter, such as Ctrl+Ф,
    which no binding has.
    """

    def by_us_key(report: re.Match[bytes]) -> bytes:
        is_chord = max(int(report[3]) - 1, 0) & _ALT_CTRL_OR_SUPER
        is_foreign = int(report[1]) > 127
        return b"\x1b[%b;%bu" % (report[2], report[3]) if is_chord and is_foreign else report[0]

    return _WITH_US_KEY.sub(by_us_key, raw).replace(b"\n", _CTRL_J)


class Decoder:
    """Decodes input. urwid delivers a paste as single keys, which this joins into one event."""

    def __init__(self) -> None:
        self._paste: list[str] | None = None

    @property
    def is_in_a_paste(self) -> bool:
        return self._paste is not None

    def decode(self, inputs: Iterable[Any]) -> list[Input]:
        return [event for each in inputs if (event := self._event(each))]

    def _event(self, given: Any) -> Input | None:
        if not isinstance(given, str):
            return _mouse(*given) if "mouse" in given[0] else None
        if given == "begin paste" and self._paste is None:
            self._paste = []
        elif self._paste is None:
            return _key(given)
        elif given in ("end paste", "ctrl c"):  # Ctrl+C ends a paste whose end mark was lost.
            text, self._paste = "".join(self._paste), None
            return Paste(text)
        else:
            self._paste.append(_pasted(given))
        return None


def _pasted(name: str) -> str:
    if len(name) == 1:
        return name
    is_stray_byte = name[1:-1].isdigit() and int(name[1:-1]) > 127
    return "\ufffd" if is_stray_byte else _PASTED.get(name, "")


def _key(name: str) -> Key | None:
    if len(name) > 1 or name == " ":
        name = canonical(_RENAMED.get(name, name))
    return Key(name) if name else None


def _mouse(name: str, button: int, x: int, y: int) -> Mouse | None:
    action = _MOUSE.get((name.rpartition(" ")[2], button))
    return Mouse(action, x, y) if action else None

"""The parser for scripts of keys, clicks and waits, as `craze frame --keys` takes them."""

import re
from typing import TypeAlias

from craze.errors import UsageError
from craze.system.units import parse_duration
from craze.tui.events import Input, Key, Mouse, MouseAction, Paste
from craze.tui.keymap import canonical
from protocol.frozen import frozen

_TOKEN = re.compile(r"<([^>]*)>|(.)", re.DOTALL)
_TYPED = {" ": "space", "\n": "enter", "\t": "tab"}
_GESTURES: dict[str, tuple[MouseAction, ...]] = {
    "click": ("press", "release"),
    "dblclick": ("press", "release", "press", "release"),
    "press": ("press",),
    "release": ("release",),
    "motion": ("drag",),
    "hover": ("hover",),
}
_MOST_CELLS = 1000


@frozen
class Resize:
    columns: int
    rows: int


@frozen
class Sleep:
    seconds: float


@frozen
class WaitStep:
    until: str
    """`started`, `idle`, `working`, `card`, `copied`, `text` or `gone`."""
    text: str = ""

    def __str__(self) -> str:
        return f"<wait:{self.until}:{self.text}>" if self.text else f"<wait:{self.until}>"


Step: TypeAlias = Input | Resize | Sleep | WaitStep


def parse_script(script: str) -> list[Step]:
    """Return the script's steps.

    Raises `UsageError`, which gives the position of a bad token and never its text.
    """
    steps: list[Step] = []
    for match in _TOKEN.finditer(script):
        token, typed = match.groups()
        try:
            if typed == "<":
                raise ValueError
            steps += [Key(_TYPED.get(typed, typed))] if typed else _steps(token)
        except ValueError:
            raise UsageError(f"--keys has a bad token at character {match.start() + 1}") from None
    return steps


def _steps(token: str) -> list[Step]:
    name, colon, rest = token.partition(":")
    match name, *rest.split(":", 1):
        case "lt", "":
            return [Key("<")]
        case "wheel-up" | "wheel-down", "":
            return [Mouse("wheel up" if name == "wheel-up" else "wheel down")]
        case "paste", *_:
            return [Paste(rest.replace("\\n", "\n").replace("\\t", "\t"))]
        case "sleep", _:
            return [Sleep(parse_duration(rest))]
        case "wait", "idle" | "working" | "card" | "copied":
            return [WaitStep(rest)]
        case "wait", "text" | "gone" as until, text if text:
            return [WaitStep(until, text)]
        case "resize", _:
            return [Resize(*_numbers(rest, 2, least=1))]
        case "drag", _:
            x1, y1, x2, y2 = _numbers(rest, 4)
            return [Mouse("press", x1, y1), Mouse("drag", x2, y2), Mouse("release", x2, y2)]
        case _ if name in _GESTURES:
            return [Mouse(action, *_numbers(rest, 2)) for action in _GESTURES[name]]
        case _ if not colon and len(key := canonical(name)) > 1:
            return [Key(key)]
    raise ValueError


def _numbers(text: str, count: int, least: int = 0) -> list[int]:
    numbers = [int(word) for word in text.split(",")]
    if len(numbers) != count or not all(least <= number <= _MOST_CELLS for number in numbers):
        raise ValueError
    return numbers

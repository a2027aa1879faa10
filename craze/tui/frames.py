"""One picture of the screen, and what painting it takes."""

import math
from dataclasses import dataclass, field

from craze.tui.keymap import Keymap
from craze.tui.text.spans import ClickTarget, Line, plain, span_at


@dataclass
class Frame:
    lines: list[Line] = field(default_factory=list)
    cursor: tuple[int, int] | None = None
    title: str = "craze"
    """For the terminal's tab."""
    wants_hover: bool = False
    dialog_rows: int = 0
    """How many rows at the top a dialog should keep to if it can; 0 for all."""

    @property
    def text(self) -> str:
        return "\n".join(plain(line).rstrip() for line in self.lines)

    def target_at(self, x: int, y: int) -> ClickTarget | None:
        span = span_at(self.lines[y], x) if 0 <= y < len(self.lines) else None
        return span.target if span else None

    def add(self, part: "Frame") -> None:
        """Put `part` below what is there, and take its cursor if it has one."""
        if part.cursor:
            self.cursor = (part.cursor[0], part.cursor[1] + len(self.lines))
        self.lines += part.lines


@dataclass
class RenderContext:
    """The size, the keys and the time of one frame.

    A widget that shows time says here when it will look different. If none does, nothing wakes
    the painter, and an idle screen takes no CPU.
    """

    width: int
    height: int
    now: float
    keys: Keymap = field(default_factory=Keymap)
    is_echo: bool = False
    """The frame answers a key, so what has streamed in since the last one can wait for the next."""
    stale_at: float = math.inf

    def before(self, moment: float) -> bool:
        """Whether `moment` is still to come."""
        if self.now < moment:
            self.stale_at = min(self.stale_at, moment)
        return self.now < moment

    def since(self, moment: float, step: float = 1.0) -> float:
        """The seconds since `moment`, for a figure that changes every `step`."""
        passed = max(self.now - moment, 0.0)
        self.before(self.now + step - passed % step)
        return passed

    def spinner(self) -> str:
        return "✳✴✵✶"[int(self.since(0, 0.25) * 4) % 4]

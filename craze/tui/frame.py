"""`Frame`, one picture of the screen, and `RenderContext`, what widgets need to draw one."""

import math
from dataclasses import dataclass, field

from craze.tui.keymap import Keymap
from craze.tui.text.spans import ClickTarget, Line, plain, span_at


@dataclass
class Frame:
    """Lines of styled text, for the whole screen or a part of it."""

    lines: list[Line] = field(default_factory=list)
    cursor: tuple[int, int] | None = None
    """The text cursor's column and row, or None to hide it."""
    title: str = "craze"
    """The title of the terminal's tab."""
    wants_hover: bool = False
    """Whether the terminal should report mouse movement while no button is held."""
    dialog_rows: int = 0
    """A dialog is centred in this many rows at the top, if it fits. 0 means all rows."""

    @property
    def text(self) -> str:
        return "\n".join(plain(line).rstrip() for line in self.lines)

    def target_at(self, x: int, y: int) -> ClickTarget | None:
        span = span_at(self.lines[y], x) if 0 <= y < len(self.lines) else None
        return span.target if span else None

    def add(self, part: "Frame") -> None:
        """Append `part` below the existing lines, and adopt its cursor if it has one."""
        if part.cursor:
            self.cursor = (part.cursor[0], part.cursor[1] + len(self.lines))
        self.lines += part.lines


@dataclass
class RenderContext:
    """The size, the keymap and the time of the frame being drawn.

    Widgets read the time through `before`, `since` and `spinner`, which record in `stale_at` when
    the frame will next look different. If no widget does, no redraw is scheduled, so an idle screen
    takes no CPU.
    """

    width: int
    height: int
    now: float
    keys: Keymap = field(default_factory=Keymap)
    is_echo: bool = False
    """The frame answers a key press. To be quick, it leaves newly streamed text for the next."""
    stale_at: float = math.inf

    def before(self, moment: float) -> bool:
        """Return whether `moment` is still to come, and if so schedule a redraw for it."""
        if self.now < moment:
            self.stale_at = min(self.stale_at, moment)
        return self.now < moment

    def since(self, moment: float, step: float = 1.0) -> float:
        """Return the seconds since `moment`, and redraw at each multiple of `step`."""
        passed = max(self.now - moment, 0.0)
        self.before(self.now + step - passed % step)
        return passed

    def spinner(self) -> str:
        return "✳✴✵✶"[int(self.since(0, 0.25) * 4) % 4]

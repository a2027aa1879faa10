"""Before there is a session: the pickers that `craze` and `craze --resume` open with."""

from collections.abc import Callable

from craze.tui.events import Input, Key
from craze.tui.frames import Frame, Paint
from craze.tui.key_table import TABLE
from craze.tui.keymap import Keymap
from craze.tui.text.spans import DIM, HEADING, PLAIN

_KEPT_EVENTS = 4096


class Lobby:
    """The scene behind those pickers. It keeps what is typed ahead for the session."""

    least_rows = 12

    def __init__(self, keys: Keymap, leave: Callable[[], None]) -> None:
        self._keys, self._leave = keys, leave
        self.typed_ahead: list[Input] = []
        self.remark = ""

    def paint(self, paint: Paint) -> Frame:
        frame = Frame([()] * (paint.height - 1))
        hint = self.remark or f"{self._keys.label('quit')} quits"
        frame.lines.append((HEADING("✦ craze"), PLAIN("  "), DIM(hint)))
        return frame

    def take(self, event: Input) -> None:
        quits = (row.action for row in TABLE["anywhere"])
        if isinstance(event, Key) and any(self._keys.means(event, action) for action in quits):
            self._leave()
        elif len(self.typed_ahead) < _KEPT_EVENTS:
            self.typed_ahead.append(event)

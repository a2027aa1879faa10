"""The dialog of `/diff`: what the session changed, in all or turn by turn."""

from collections.abc import Callable, Sequence

from craze.system.terminal_text import row_text
from craze.system.units import counted
from craze.tui.dialogs.pager import Pager
from craze.tui.keymap import Keymap
from craze.tui.text.diffs import FILE, patch_lines
from craze.tui.text.spans import DIM, WARN, Line
from craze.tui.text.wrap import wrap_text
from protocol.control.workspace import DiffResult

WHOLE_SESSION = 0
_CUT = "The rest is too long to show here; craze diff prints it all."


class DiffViewer(Pager):
    """Pages through a diff.

    When the user steps to another turn it calls `request_turn`. The caller fetches that turn's diff
    and passes it to `show`.
    """

    width = 140
    margin = 0

    def __init__(self, keys: Keymap, request_turn: Callable[[int], object]) -> None:
        super().__init__(keys, "diff")
        self._request_turn = request_turn
        self._turn, self._diff = WHOLE_SESSION, DiffResult("")
        self._lines: list[Line] = []
        self._drawn_width = 0

    def show(self, turn: int, diff: DiffResult) -> None:
        self._turn, self._diff, self._drawn_width, self.top = turn, diff, 0, 0
        prompt = next((each.prompt for each in diff.turns if each.turn == turn), "")
        about = f"turn {turn} · {row_text(prompt)}" if turn else counted(len(diff.turns), "turn")
        self.title = f"diff · {about}"

    def lines(self, width: int) -> Sequence[Line]:
        if width != self._drawn_width:
            diff, self._drawn_width = self._diff, width
            self._lines = patch_lines(diff.text, width) or [(DIM("no changes"),)]
            for note in filter(None, (_CUT if diff.truncated else "", diff.notice)):
                self._lines += [(), *wrap_text(note, WARN, width)]
        return self._lines

    def hints(self) -> list[str]:
        label = self.keys.label
        return [
            f"{label('menu_next')} next file",
            f"{label('menu_left')}{label('menu_right')} turn",
        ]

    def actions(self) -> dict[str, Callable[[], object]]:
        return {
            **super().actions(),
            "menu_left": lambda: self._step_turn(-1),
            "menu_right": lambda: self._step_turn(1),
            "menu_previous": lambda: self._step_file(-1),
            "menu_next": lambda: self._step_file(1),
        }

    def _step_turn(self, step: int) -> None:
        turns = [WHOLE_SESSION, *(each.turn for each in self._diff.turns)]
        at = turns.index(self._turn) if self._turn in turns else 0
        self._turn = turns[(at + step) % len(turns)]
        self._request_turn(self._turn)

    def _step_file(self, step: int) -> None:
        """Scroll to the next (1) or previous (-1) file heading."""
        heads = [at for at, line in enumerate(self._lines) if line and line[0].style == FILE]
        self.top = next((at for at in heads[::step] if (at - self.top) * step > 0), self.top)

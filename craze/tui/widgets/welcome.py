"""What an empty transcript shows."""

from craze import __version__
from craze.store.paths import display_path
from craze.system.terminal_text import cut_cells_left
from craze.tui.frames import RenderContext
from craze.tui.state.view import SessionView
from craze.tui.text.spans import ACCENT, DIM, FAINT, HEADING, PLAIN, Line, width_of


def welcome(view: SessionView, paint: RenderContext, height: int) -> list[Line]:
    hints = [("/", "commands"), ("@", "mention a file"), ("!", "run a shell command")]
    if view.has_list:
        hints.append((paint.keys.label("sessions"), "all your sessions"))
    block: list[Line] = [
        (HEADING("✦ craze"), FAINT(f"  {__version__}")),
        (DIM("  " + cut_cells_left(display_path(view.workspace), min(paint.width - 6, 60))),),
        (),
        *((ACCENT(key), DIM(f" {meaning}")) for key, meaning in hints),
    ]
    if height < len(block) + 2:
        return []
    margin = PLAIN(" " * ((paint.width - max(map(width_of, block))) // 2))
    above: list[Line] = [()] * ((height - len(block)) // 2)
    return above + [(margin, *line) for line in block]

"""Copying to the clipboard."""

from functools import partial

from craze.system.terminal_text import cut_cells, strip_controls
from craze.tui.session.controller import SessionController
from protocol.text import KIB, head, size

_MOST_BYTES = 64 * KIB
_CUT = "… (truncated)"


def copy_selection_or_reply(seat: SessionController) -> None:
    viewport = seat.view.viewport
    if viewport.selection:
        return copy(seat, viewport.selection.text(viewport.document))
    replies = [entry.text for entry in viewport.document.entries() if entry.kind == "assistant"]
    copy(seat, strip_controls("".join(replies[-1:])))


def copy(seat: SessionController, text: str) -> None:
    if not text.strip() or seat.stage.display is None:
        return seat.flash("nothing to copy")
    if size(text) > _MOST_BYTES:
        text = head(text, _MOST_BYTES - size(_CUT)) + _CUT
    seat.spawn(partial(seat.stage.display.copy, text))
    lines = len(text.strip().split("\n"))
    seat.flash(f"copied {lines} lines" if lines > 1 else f'copied "{cut_cells(text.strip(), 30)}"')

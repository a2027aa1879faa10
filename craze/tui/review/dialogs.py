"""The review's dialogs: picking a file or what to show, and confirming what is hard to undo."""

from collections.abc import Mapping

from craze.system.terminal_text import cut_cells_left
from craze.tasks.review import Scope
from craze.tui.dialogs.picker import Picker
from craze.tui.events import Input, Key, Paste
from craze.tui.keymap import Keymap
from craze.tui.review.layout import file_counts
from craze.tui.review.view import ReviewView
from craze.tui.state.popups import MenuItem
from craze.tui.text.spans import DIM, Line, plain
from craze.tui.text.wrap import wrap_text


class FilePicker(Picker):
    """Picks a file by typing part of its path. A row's id is the path."""

    width = 76
    most_rows = 16
    filters = True

    def __init__(self, keys: Keymap, view: ReviewView, screen_width: int) -> None:
        rows = []
        for section in view.sections:
            is_viewed, counts = section.path in view.viewed, plain(file_counts(view, section))
            path = cut_cells_left(
                section.shown_path, min(self.width, screen_width) - len(counts) - 11
            )
            label = f"{'✓' if is_viewed else ' '} {path}"
            rows.append(MenuItem(section.path, label, tag=counts, dim=is_viewed))
        super().__init__(keys, "files", rows, view.section.path)


class ScopePicker(Picker):
    """Picks which changes to show. A row's id is its scope as text."""

    width = 76

    def __init__(self, keys: Keymap, names: Mapping[Scope, str], current: Scope) -> None:
        rows = [
            MenuItem(str(scope), name, tag="✓" if scope == current else "")
            for scope, name in names.items()
        ]
        super().__init__(keys, "show", rows, str(current))


class ReviewConfirmation(Picker):
    """Asks before an action, and closes with an outcome only if the user agrees.

    With `is_risky` it opens on the refusal, so that a stray Enter does nothing. Typing moves to
    the refusal too: a sentence that was meant as a comment opens this with its `d` or its `s`.
    """

    width = 64

    def __init__(self, keys: Keymap, action: str, detail: str, *, is_risky: bool = False) -> None:
        yes, no = MenuItem("yes", action), MenuItem("no", "cancel")
        super().__init__(keys, action.partition(" ")[0], [no, yes] if is_risky else [yes, no])
        self._detail = detail

    def handle(self, event: Input) -> None:
        before = self.index
        super().handle(event)
        is_typed = isinstance(event, Paste) or (isinstance(event, Key) and event.text)
        if is_typed and self.index == before:  # The user may have bound a letter to a move.
            self.index = [choice.id for choice in self.choices].index("no")

    def below(self, width: int) -> list[Line]:
        return wrap_text(self._detail, DIM, width)

    def accept(self, choice: MenuItem) -> None:
        self.close(choice if choice.id == "yes" else None)

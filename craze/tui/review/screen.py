"""`ReviewScreen`: draws a review, and routes each key, paste and click to its handler."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import trio

from craze.errors import Failure
from craze.tui.dialogs.pager import HelpDialog
from craze.tui.events import Input, Key, Mouse, Paste
from craze.tui.frame import Frame, RenderContext
from craze.tui.review.controller import ReviewController
from craze.tui.review.dialogs import FilePicker
from craze.tui.review.diff_pane import DiffPane
from craze.tui.review.layout import has_file_list, review_frame
from craze.tui.review.row_painter import RowPainter
from craze.tui.review.rows import (
    CodeRow,
    CommentEditor,
    CommentRow,
    FileRow,
    ReviewRow,
)
from craze.tui.review.search import ReviewSearch
from craze.tui.review.view import ReviewView
from craze.tui.screens import ScreenManager
from craze.tui.state.draft import edits_instead_of_leaving, pasted_text
from craze.tui.state.popups import MenuItem
from craze.tui.text.spans import ClickTarget
from craze.workspace.diffs.patch import Side

_Actions: TypeAlias = dict[str, Callable[[], object]]
_SIDES: dict[str, Side] = {"old": "old", "new": "new"}
_WHEEL_LINES = 3
_DOUBLE_CLICK_SECONDS = 0.4
_PANE_TOP = 2
"""The header and its rule are above the diff."""


class ReviewScreen:
    """The review's `Screen`. To go back it calls `leave`, with a key for the earlier screen."""

    least_rows = 10

    def __init__(
        self,
        screens: ScreenManager,
        view: ReviewView,
        controller: ReviewController,
        leave: Callable[[Key | None], None],
    ) -> None:
        self._screens, self._keys, self._view = screens, screens.keys, view
        self._controller, self._leave = controller, leave
        self._search = ReviewSearch(view)
        self._pane = DiffPane(view, RowPainter(view, self._search, self._keys))
        self._width = 0
        self._last_press = (Mouse("press", -1), 0.0)
        self._is_dragging = False

    def render(self, context: RenderContext) -> Frame:
        self._width = context.width
        return review_frame(self._view, self._pane, self._search, context)

    def handle(self, event: Input) -> None:
        view = self._view
        try:
            if isinstance(event, Mouse):
                self._on_mouse(event)
            elif dialog := self._screens.dialog:  # Only an exit key gets past one.
                dialog.close()
            elif view.editor:
                self._write_comment(view.editor, event)
            elif self._search.is_typing:
                self._type_query(event)
            elif isinstance(event, Key):
                view.show_message("")
                self._keys.dispatch(event, self._actions())
        except Failure as error:
            view.show_message(str(error), is_error=True)

    def _actions(self) -> _Actions:
        """Return the key handlers, by their action names in the key table."""
        controller, detach = self._controller, self._keys.keys("detach")
        always: _Actions = {
            "interrupt": self._back,
            "quit": partial(self._leave, None),
            "detach": lambda: self._leave(Key(detach[0])),
            "review_back": self._back,
            "review_help": lambda: self._screens.open(HelpDialog(self._keys, scopes=["review"])),
            "review_pick_scope": controller.pick_scope,
            "review_next_scope": partial(controller.step_scope, 1),
            "review_previous_scope": partial(controller.step_scope, -1),
            "review_reload": controller.reload,
            "review_land": controller.land,
        }
        return always | (self._moves() | self._file_actions() if self._view.sections else {})

    def _moves(self) -> _Actions:
        view, pane = self._view, self._pane
        return {
            "review_down": partial(pane.move, 1),
            "review_up": partial(pane.move, -1),
            "review_page_down": partial(pane.page, 1),
            "review_page_up": partial(pane.page, -1),
            "review_top": partial(pane.go_to_end, -1),
            "review_bottom": partial(pane.go_to_end, 1),
            "review_next_hunk": partial(self._jump, _begins_hunk, "hunk", 1),
            "review_previous_hunk": partial(self._jump, _begins_hunk, "hunk", -1),
            "review_next_comment": partial(self._jump, _is_comment, "comment", 1),
            "review_previous_comment": partial(self._jump, _is_comment, "comment", -1),
            "review_next_file": lambda: view.go_to_file(view.cursor.file + 1),
            "review_previous_file": lambda: view.go_to_file(
                view.cursor.file - (not view.cursor.row)
            ),
            "review_pick_file": self._pick_file,
            "review_find": self._search.begin,
            "review_next_match": partial(self._search.step, 1),
            "review_previous_match": partial(self._search.step, -1),
            "review_select": self._toggle_range,
            "review_select_down": partial(self._extend_range, 1),
            "review_select_up": partial(self._extend_range, -1),
            "review_old_side": partial(setattr, view, "side", "old"),
            "review_new_side": partial(setattr, view, "side", "new"),
        }

    def _file_actions(self) -> _Actions:
        view, controller = self._view, self._controller
        shows_list = has_file_list(view, self._width)
        return {
            "review_comment": self._comment_or_fold,
            "review_remove": controller.remove_comment,
            "review_send": controller.send_comments,
            "review_viewed": controller.toggle_viewed,
            "review_revert_hunk": controller.revert_hunk,
            "review_revert_file": controller.revert_file,
            "review_copy": self._copy,
            "review_columns": partial(setattr, view, "wants_split", not view.is_split),
            "review_file_list": partial(setattr, view, "wants_file_list", not shows_list),
        }

    def _back(self) -> None:
        if self._view.range_start:
            self._view.range_start = None
        elif self._search.query.text:
            self._search.end()
        else:
            self._leave(None)

    def _jump(self, is_wanted: Callable[[ReviewRow], bool], name: str, step: int) -> None:
        self._view.range_start = None
        if not self._view.go_to_next(is_wanted, step):
            self._view.show_message(f"no {name} {'below' if step > 0 else 'above'}")

    def _pick_file(self) -> None:
        def go_to(choice: MenuItem) -> None:
            view.fold(choice.id, False)
            view.go_to_path(choice.id)

        view = self._view
        picker = FilePicker(self._keys, view, self._width)
        picker.then = go_to
        self._screens.open(picker)

    def _toggle_range(self) -> None:
        view = self._view
        is_starting = view.range_start is None and isinstance(view.row, CodeRow)
        view.range_start = view.cursor if is_starting else None

    def _extend_range(self, step: int) -> None:
        if self._view.range_start is None:
            self._toggle_range()
        self._pane.move(step)

    def _comment_or_fold(self) -> None:
        view = self._view
        if isinstance(view.row, FileRow):
            view.fold(view.section.path, not view.is_folded(view.section.path))
        else:
            self._controller.begin_comment()

    def _copy(self) -> None:
        view = self._view
        if (lines := view.selected_lines()) is None:
            raise Failure("move to a line to copy it")
        chosen = (view.section.line(row, lines.side) for row in view.selected_code())
        self._controller.copy([line.text for line in chosen if line])
        view.range_start = None

    def _write_comment(self, editor: CommentEditor, event: Key | Paste) -> None:
        view, draft, actions = self._view, editor.draft, self._editor_actions(editor)
        view.show_message("")
        view.go_to_editor()
        if isinstance(event, Paste):
            draft.insert(pasted_text(event.text))
        elif edits_instead_of_leaving(event, self._keys, draft):
            if self._keys.means(event, "interrupt"):
                self._controller.keep_text(editor)
            draft.press(event, self._keys)
        elif not self._keys.dispatch(event, actions):
            draft.press(event, self._keys)

    def _editor_actions(self, editor: CommentEditor) -> _Actions:
        def cancel() -> None:
            if not editor.is_changed or was_warned:
                view.close_editor()
            else:
                view.show_message(warning, is_error=True)

        view, warning = self._view, f"{self._keys.label('menu_close')} again discards your text"
        was_warned = view.message == warning
        return {
            "menu_accept": partial(self._controller.save_comment, editor),
            "newline": partial(editor.draft.insert, "\n"),
            "menu_up": partial(editor.draft.move_line, -1),
            "menu_down": partial(editor.draft.move_line, 1),
            "menu_close": cancel,
            "interrupt": view.close_editor,
            "detach": self._actions()["detach"],
        }

    def _type_query(self, event: Key | Paste) -> None:
        search, before = self._search, self._search.query.text
        actions: _Actions = {
            "menu_accept": partial(setattr, search, "is_typing", False),
            "menu_close": search.end,
            "interrupt": search.end,
            "detach": self._actions()["detach"],
        }
        if not (isinstance(event, Key) and self._keys.dispatch(event, actions)):
            search.query.handle(event, self._keys)
            if search.query.text != before:
                search.step(1)

    def _on_mouse(self, mouse: Mouse) -> None:
        view = self._view
        target = self._screens.frame.target_at(mouse.x, mouse.y) or ClickTarget("")
        if mouse.wheel and target.kind == "file":
            view.go_to_file(view.cursor.file + mouse.wheel)
        elif mouse.wheel and view.sections:
            self._pane.scroll(mouse.wheel * _WHEEL_LINES)
        elif mouse.action == "press":
            self._press(mouse, target)
        elif mouse.action == "drag" and self._is_dragging:
            self._drag_to(mouse.y - _PANE_TOP)

    def _press(self, mouse: Mouse, target: ClickTarget) -> None:
        """A click moves the cursor or runs a hint, and a double click does what Enter would."""
        view, (earlier, at) = self._view, self._last_press
        self._last_press, self._is_dragging = (mouse, trio.current_time()), False
        is_double = mouse == earlier and trio.current_time() - at <= _DOUBLE_CLICK_SECONDS
        actions = self._editor_actions(view.editor) if view.editor else self._actions()
        view.show_message("")
        self._search.is_typing = False
        if target.kind == "file":
            view.go_to_file(int(target.id or -1))
        elif not view.editor and (position := self._pane.row_on(mouse.y - _PANE_TOP)):
            view.cursor, view.range_start = position, None
            view.side = _SIDES.get(target.kind, view.side)
            self._is_dragging = isinstance(view.row, CodeRow)
            if is_double and not target.kind.startswith("review_"):
                self._comment_or_fold()
        if action := actions.get(target.kind):
            action()

    def _drag_to(self, line: int) -> None:
        """Extend the range to the row on a line of the diff. Past an edge, go one row further."""
        view, position = self._view, self._pane.row_on(line)
        if view.editor or position == view.cursor:
            return
        if line < 1 or line >= self._pane.height:
            self._extend_range(-1 if line < 1 else 1)
        elif (
            position
            and position.file == view.cursor.file
            and isinstance(view.row_at(position), CodeRow)
        ):
            view.range_start, view.cursor = view.range_start or view.cursor, position


def _is_comment(row: ReviewRow) -> bool:
    return isinstance(row, CommentRow)


def _begins_hunk(row: ReviewRow) -> bool:
    return isinstance(row, CodeRow) and row.is_first_change

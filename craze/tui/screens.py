"""`ScreenManager`: shows one screen and at most one dialog, routes input, and schedules redraws."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Generic, Protocol, TypeVar

import trio

from craze.tui.events import Input, Key, Mouse
from craze.tui.frame import Frame, RenderContext
from craze.tui.key_table import TABLE
from craze.tui.keymap import Keymap
from craze.tui.state.draft import Draft, edits_instead_of_leaving
from craze.tui.text.spans import (
    WARN,
    ClickTarget,
    Line,
    Style,
    overlaid,
    restyled,
    width_of,
    with_target,
)
from craze.tui.text.wrap import wrap_text
from craze.tui.themes import Theme

T = TypeVar("T")
FRAME_SECONDS = 1 / 30
_NARROWEST = 40
_INSIDE = ClickTarget("dialog")


class Display(Protocol):
    """Where frames are drawn: a real terminal, or the headless one of `craze frame`."""

    @property
    def size(self) -> tuple[int, int]:
        """The number of columns and rows."""

    def draw(self, frame: Frame, theme: Theme) -> None: ...

    async def copy(self, text: str) -> None:
        """Put `text` on the clipboard."""

    def suspended(self) -> AbstractAsyncContextManager[None]:
        """Give the terminal to another program for the length of a block."""


class Screen(Protocol):
    """Something that fills the display, such as a session or the session list."""

    least_rows: int
    """On a shorter terminal, "terminal too small" is shown in its place."""

    def render(self, context: RenderContext) -> Frame:
        """Return the next frame."""

    def handle(self, event: Input) -> None:
        """Act on one input event, without waiting. A redraw follows."""


class Dialog(Generic[T]):
    """A box over the screen, which takes all input but the exit keys until it closes.

    A subclass supplies `render` and `handle`, and calls `close` with its outcome. An outcome of
    None means that the dialog was dismissed.
    """

    outcome: T | None = None
    dims_the_screen = True
    outlasts_the_screen = False
    """Whether it stays open when another screen is shown behind it."""
    field: Draft | None = None
    """The dialog's text field, if it has one. Ctrl+C clears its text instead of quitting."""

    def __init__(self, keys: Keymap) -> None:
        self.keys = keys
        self.closed = trio.Event()
        self.then: Callable[[T], object] = lambda _: None
        """Called with the outcome as the dialog closes, before the next key is handled."""

    def close(self, outcome: T | None = None) -> None:
        if not self.closed.is_set():
            self.outcome = outcome
            self.closed.set()
            if outcome is not None:
                self.then(outcome)

    def render(self, context: RenderContext) -> Frame:
        raise NotImplementedError

    def handle(self, event: Input) -> None:
        raise NotImplementedError

    def click(self, target: ClickTarget) -> None:
        """Handle a click on a target inside the box. A target's kind must start with `dialog`."""

    def click_outside(self) -> None:
        self.close()


class ScreenManager:
    """Owns what is on the display. Call `invalidate` after changing state from a task."""

    def __init__(self, keys: Keymap, theme: Theme, clock: Callable[[], float] = time.time) -> None:
        self.keys, self.theme, self.now = keys, theme, clock
        self.frame = Frame()
        """The frame that was last drawn, in which clicks are looked up."""
        self.current: Screen | None = None
        self.display: Display | None = None
        self.status_lines: Callable[[RenderContext], list[Line]] = lambda _: []
        """Draws the rows that go under every screen, for work that runs in the background."""
        self.last_input_at = 0.0
        self._dialog: Dialog[Any] | None = None
        self._stale_at = math.inf
        self._changed = trio.Event()
        self._too_small = False
        self._for_next_screen: list[Input] | None = None

    @property
    def dialog(self) -> Dialog[Any] | None:
        return None if self._dialog is None or self._dialog.closed.is_set() else self._dialog

    def invalidate(self) -> None:
        """Ask for a redraw."""
        self._changed.set()

    def show(self, screen: Screen) -> None:
        """Make `screen` the current one, and dismiss a dialog that belongs to the last."""
        if not (self.dialog and self.dialog.outlasts_the_screen):
            self.dismiss()
        self.current = screen
        waiting, self._for_next_screen = self._for_next_screen, None
        for event in waiting or ():
            self._route(event)
        self.invalidate()

    def expect_screen(self) -> None:
        """Hold back input until the next `show`, since it is meant for that screen."""
        self._for_next_screen = self._for_next_screen or []

    def open(self, dialog: Dialog[Any]) -> None:
        """Show `dialog` in place of any other. It gets the very next key."""
        if dialog is not self._dialog:
            self.dismiss()
        self._dialog = dialog
        self.invalidate()

    async def ask(self, dialog: Dialog[T]) -> T | None:
        """Show `dialog`, and wait for its outcome."""
        self.open(dialog)
        try:
            await dialog.closed.wait()
        finally:
            dialog.close()
            self.invalidate()
        return dialog.outcome

    def dismiss(self) -> None:
        if self._dialog:
            self._dialog.close()

    def handle(self, events: list[Input]) -> None:
        """Route the events of one read from the terminal, and draw the result at once."""
        for event in events:
            self.last_input_at = self.now()
            self._route(event)
        self.draw(is_echo=True)

    async def redraw_loop(self) -> None:
        """Redraw after `invalidate`, and when a timer on screen changes.

        It draws at most 30 frames a second, and fewer if frames are slow, to leave time for input.
        """
        while True:
            began = trio.current_time()
            self.draw()
            await trio.sleep(max(FRAME_SECONDS, 2 * (trio.current_time() - began)))
            with trio.move_on_after(max(self._stale_at - self.now(), 0)):
                await self._changed.wait()
            self._changed = trio.Event()

    def draw(self, *, is_echo: bool = False) -> None:
        if self.display and self.current:
            context = RenderContext(*self.display.size, self.now(), self.keys, is_echo)
            self.frame = self._compose(self.current, context)
            if context.stale_at < self._stale_at:
                self.invalidate()
            self._stale_at = context.stale_at
            self.display.draw(self.frame, self.theme)

    def _compose(self, screen: Screen, context: RenderContext) -> Frame:
        self._too_small = context.width < _NARROWEST or context.height < screen.least_rows
        status = self.status_lines(context)[: max(context.height - screen.least_rows, 0)]
        context.height -= len(status)
        if self._too_small:
            message = f"craze: terminal too small (need {_NARROWEST}×{screen.least_rows})"
            frame = Frame(wrap_text(message, WARN, context.width))
        else:
            frame = screen.render(context)
        frame.lines = (frame.lines + [()] * context.height)[: context.height]
        if self.dialog and not self._too_small:
            if self.dialog.dims_the_screen:
                frame.lines = [restyled(line, _dimmed) for line in frame.lines]
            _overlay_dialog(self.dialog.render(context), frame, context)
        frame.lines += status
        return frame

    def _route(self, event: Input) -> None:
        if self._for_next_screen is not None:
            self._for_next_screen.append(event)
            return
        quits = isinstance(event, Key) and self._is_exit_key(event)
        if self.current is None or (self._too_small and not quits):
            return
        if quits or (dialog := self.dialog) is None:
            self.current.handle(event)
        elif not isinstance(event, Mouse) or event.wheel:
            dialog.handle(event)
        elif event.action == "press":
            target = self.frame.target_at(event.x, event.y)
            if target and target.kind.startswith(_INSIDE.kind):
                dialog.click(target)
            else:
                dialog.click_outside()

    def _is_exit_key(self, key: Key) -> bool:
        """Return whether `key` quits or interrupts. Such a key goes past a dialog to the screen."""
        if self.dialog and edits_instead_of_leaving(key, self.keys, self.dialog.field):
            return False
        return any(self.keys.means(key, row.action) for row in TABLE["anywhere"])


def _dimmed(style: Style) -> Style:
    return Style("border" if style.fg == "border" else "faint")


def _overlay_dialog(box: Frame, frame: Frame, context: RenderContext) -> None:
    """Draw `box` in the middle of `frame`."""
    rows = frame.dialog_rows if frame.dialog_rows >= len(box.lines) else context.height
    left, top = (context.width - width_of(box.lines[0])) // 2, max(rows - len(box.lines), 0) // 2
    for y, line in enumerate(box.lines[: context.height], top):
        frame.lines[y] = overlaid(frame.lines[y], left, with_target(line, _INSIDE))
    frame.cursor = (left + box.cursor[0], top + box.cursor[1]) if box.cursor else None

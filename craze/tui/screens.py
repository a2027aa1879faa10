"""The stage shows one scene, with perhaps a dialog over it, and decides when to paint."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Generic, Protocol, TypeVar

import trio

from craze.tui.events import Input, Key, Mouse
from craze.tui.frames import Frame, RenderContext
from craze.tui.key_table import TABLE
from craze.tui.keymap import Keymap
from craze.tui.state.draft import Draft, edits_instead_of_leaving
from craze.tui.text.spans import WARN, ClickTarget, Style, overlaid, restyled, width_of, with_target
from craze.tui.text.wrap import wrap_text
from craze.tui.themes import Theme

T = TypeVar("T")
FRAME_SECONDS = 1 / 30
_NARROWEST = 40
_INSIDE = ClickTarget("dialog")


class Display(Protocol):
    """A real terminal, or the stand-in that `craze frame` uses."""

    @property
    def size(self) -> tuple[int, int]: ...

    def draw(self, frame: Frame, theme: Theme) -> None: ...

    async def copy(self, text: str) -> None: ...

    def suspended(self) -> AbstractAsyncContextManager[None]:
        """Give the terminal to another program for the length of a block."""


class Screen(Protocol):
    least_rows: int

    def render(self, context: RenderContext) -> Frame: ...

    def handle(self, event: Input) -> None: ...


class Dialog(Generic[T]):
    """A box that takes all input until it has an outcome. `None` means that it was dismissed."""

    outcome: T | None = None
    dims_the_screen = True
    field: Draft | None = None
    """What is being typed into it."""

    def __init__(self, keys: Keymap) -> None:
        self.keys = keys
        self.closed = trio.Event()
        self.then: Callable[[T], object] = lambda _: None
        """Gets the outcome at once, before the next key is handled."""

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
        """A press inside the box."""

    def click_outside(self) -> None:
        self.close()


class ScreenManager:
    def __init__(self, keys: Keymap, theme: Theme, clock: Callable[[], float] = time.time) -> None:
        self.keys, self.theme, self.now = keys, theme, clock
        self.frame = Frame()
        """The latest one, which is what a click lands on."""
        self.current: Screen | None = None
        self.display: Display | None = None
        self._dialog: Dialog[Any] | None = None
        self._stale_at = math.inf
        self._changed = trio.Event()
        self._too_small = False
        self._for_next_screen: list[Input] | None = None

    @property
    def dialog(self) -> Dialog[Any] | None:
        return None if self._dialog is None or self._dialog.closed.is_set() else self._dialog

    def invalidate(self) -> None:
        """Something that is shown may have changed."""
        self._changed.set()

    def show(self, screen: Screen) -> None:
        self.dismiss()
        self.current = screen
        waiting, self._for_next_screen = self._for_next_screen, None
        for event in waiting or ():
            self._route(event)
        self.invalidate()

    def expect_screen(self) -> None:
        """Another scene is about to be shown, and what is typed until then is meant for it."""
        self._for_next_screen = self._for_next_screen or []

    def open(self, dialog: Dialog[Any]) -> None:
        """Show `dialog` from the very next key on. It replaces any other."""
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
        """Handle what one read brought, and show the result at once."""
        for event in events:
            self._route(event)
        self.draw(is_echo=True)

    async def redraw_loop(self) -> None:
        """Paint what changes by itself, at a capped rate. A slow frame slows the rate further."""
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
        return frame

    def _route(self, event: Input) -> None:
        if self._for_next_screen is not None:
            return self._for_next_screen.append(event)
        quits = isinstance(event, Key) and self._is_exit_key(event)
        if self.current is None or (self._too_small and not quits):
            return None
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
        if self.dialog and edits_instead_of_leaving(key, self.keys, self.dialog.field):
            return False
        return any(self.keys.means(key, row.action) for row in TABLE["anywhere"])


def _dimmed(style: Style) -> Style:
    return Style("border" if style.fg == "border" else "faint")


def _overlay_dialog(box: Frame, frame: Frame, context: RenderContext) -> None:
    rows = frame.dialog_rows if frame.dialog_rows >= len(box.lines) else context.height
    left, top = (context.width - width_of(box.lines[0])) // 2, max(rows - len(box.lines), 0) // 2
    for y, line in enumerate(box.lines[: context.height], top):
        frame.lines[y] = overlaid(frame.lines[y], left, with_target(line, _INSIDE))
    frame.cursor = (left + box.cursor[0], top + box.cursor[1]) if box.cursor else None

"""`Terminal`: takes over the user's terminal for a block, and restores it however that ends."""

import os
import sys
import termios
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import urwid
from urwid.display import raw
from urwid.display.common import INPUT_DESCRIPTORS_CHANGED, InputClosedError

from craze.tui.desktop.clipboard import write_clipboard
from craze.tui.events import Input
from craze.tui.frame import Frame
from craze.tui.terminal.decoder import Decoder, respelled
from craze.tui.terminal.palette import TRUE_COLOUR, FrameCanvas, Palette
from craze.tui.themes import Theme
from protocol.frozen import frozen

_ESCAPE_SECONDS, _SECONDS_IN_A_PASTE = 0.03, 2
_HOVER_ON, _HOVER_OFF = "\x1b[?1003h", "\x1b[?1003l\x1b[?1002h"
_RESET_COLOURS = "\x1b]111\x07\x1b]110\x07"


@frozen
class TerminalOptions:
    """What the user lets craze do to the terminal."""

    mouse: bool
    background: bool
    title: bool


class _Screen(raw.Screen):
    def _start(self, *args: Any, **kwargs: Any) -> None:
        super()._start(*args, **kwargs)
        _pass_control_keys()

    def get_available_raw_input(self) -> list[int]:
        return list(respelled(bytes(super().get_available_raw_input())))


class Terminal:
    """The real `Display`. It calls `on_input` with events, and `on_closed` if it goes away."""

    def __init__(
        self,
        options: TerminalOptions,
        on_input: Callable[[list[Input]], None],
        on_closed: Callable[[], None],
    ) -> None:
        urwid.set_encoding("utf-8")
        self._options, self._deliver, self._on_closed = options, on_input, on_closed
        self._screen = _Screen(bracketed_paste_mode=True, focus_reporting=False, extended_keys=True)
        self._loop = urwid.TrioEventLoop()
        self._decoder = Decoder()
        self._plain = bool(os.environ.get("NO_COLOR")) or os.environ.get("TERM") == "dumb"
        self._report = sys.excepthook
        self._title = ""
        self._hovering = False
        self._tinted: Theme | None = None
        self.size = self._screen.get_cols_rows()

    @property
    def is_suspended(self) -> bool:
        return not self._screen.started

    def __enter__(self) -> "Terminal":
        self._screen.set_input_timeouts(complete_wait=_ESCAPE_SECONDS)
        if os.environ.get("TERM") not in ("dumb", "linux"):
            self._screen.set_terminal_properties(hyperlinks=True)
        if _claims_true_colour():
            self._screen.set_terminal_properties(colors=TRUE_COLOUR)
        sys.excepthook = self._restore_and_report
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        sys.excepthook = self._report
        self._stop()

    async def read(self) -> None:
        """Read input until the terminal closes."""
        try:
            await self._loop.run_async()
        except* InputClosedError:
            self._on_closed()

    def draw(self, frame: Frame, theme: Theme) -> None:
        if self.is_suspended:
            return
        colours = 1 if self._plain else self._screen.terminal_properties.colors
        palette = Palette(theme, colours, self._options.background)
        try:
            self._apply_modes(frame, theme)
            self._screen.draw_screen(self.size, FrameCanvas(frame, self.size[0], palette))
        except OSError:
            self._on_closed()

    async def copy(self, text: str) -> None:
        """Copy `text` by an escape sequence, which works over SSH, and by a clipboard program."""
        with suppress(OSError):
            self._screen.copy_to_clipboard(text)
        await write_clipboard(text)

    @asynccontextmanager
    async def suspended(self) -> AsyncIterator[None]:
        self._stop()
        try:
            yield
        finally:
            with suppress(OSError, termios.error):
                self._start()

    def _start(self) -> None:
        urwid.connect_signal(self._screen, INPUT_DESCRIPTORS_CHANGED, self._listen)
        self._screen.start()
        self._screen.set_mouse_tracking(self._options.mouse)
        self.size = self._screen.get_cols_rows()

    def _stop(self) -> None:
        urwid.disconnect_signal(self._screen, INPUT_DESCRIPTORS_CHANGED, self._listen)
        with suppress(RuntimeError):  # Trio may be gone.
            self._screen.unhook_event_loop(self._loop)
        with suppress(OSError, termios.error):  # There may be no terminal left to restore.
            self._reset_modes()
        with suppress(OSError, termios.error):
            self._screen.stop()

    def _restore_and_report(self, *error: Any) -> None:
        """Restore the terminal before a traceback prints, as a crash of Trio skips `__exit__`."""
        self._stop()
        self._report(*error)

    def _listen(self) -> None:
        """Hook input up again. urwid calls this when the screen starts, and around a Ctrl+Z."""
        self._screen.unhook_event_loop(self._loop)
        self._screen.hook_event_loop(self._loop, self._on_input)
        self._tinted, self._hovering = None, False

    def _on_input(self, inputs: list[Any], _codes: list[int]) -> None:
        if "window resize" in inputs:
            self.size = self._screen.get_cols_rows()
        events = self._decoder.decode(inputs)
        timeout = _SECONDS_IN_A_PASTE if self._decoder.is_in_a_paste else _ESCAPE_SECONDS
        self._screen.set_input_timeouts(complete_wait=timeout)
        others = [event for event in events if getattr(event, "name", "") != "ctrl+z"]
        self._deliver(others)
        if len(others) < len(events):
            self._reset_modes()
            self._screen.request_suspend()

    def _apply_modes(self, frame: Frame, theme: Theme) -> None:
        """Set the tab's title, mouse tracking and default colours, if they have changed."""
        if self._options.title and frame.title != self._title:
            self._title = frame.title
            self._screen.set_title(frame.title)
        if self._options.mouse and frame.wants_hover != self._hovering:
            self._hovering = frame.wants_hover
            self._screen.write(_HOVER_ON if frame.wants_hover else _HOVER_OFF)
        if self._options.background and not self._plain and theme != self._tinted:
            self._tinted = theme
            self._screen.write(f"\x1b]11;{theme.hex('bg')}\x07\x1b]10;{theme.hex('fg')}\x07")

    def _reset_modes(self) -> None:
        self._screen.write(
            (_HOVER_OFF if self._hovering else "") + (_RESET_COLOURS if self._tinted else "")
        )
        if self._title:
            self._screen.set_title("")  # For a terminal that cannot bring the old one back.
        self._title, self._hovering, self._tinted = "", False, None
        self._screen.flush()


def _claims_true_colour() -> bool:
    """Return whether `COLORTERM` promises true colour, since many terminals ignore urwid's query.

    Inside tmux or screen the variable is only inherited, so it proves nothing.
    """
    is_direct = not os.environ.get("TERM", "").startswith(("screen", "tmux", "linux", "dumb"))
    return is_direct and os.environ.get("COLORTERM") in ("truecolor", "24bit")


def _pass_control_keys() -> None:
    """Make Ctrl+C, Ctrl+S and their kind plain keys. urwid restores the modes that it found."""
    modes = termios.tcgetattr(0)
    modes[0] &= ~(termios.ICRNL | termios.IXON)
    modes[3] &= ~termios.ISIG
    termios.tcsetattr(0, termios.TCSANOW, modes)

"""Reads lines that may be secret: from a terminal without echo, or from a pipe."""

import os
import re
import sys
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from craze.system.files import decode_text
from craze.system.stdio import STDIN, read_some
from craze.system.terminal_text import strip_controls
from protocol.text import KIB

_LONGEST_LINE = 32 * KIB
_LOCAL_MODES, _CONTROL_KEYS = 3, 6
_END_OF_INPUT, _KILL_LINE, _ERASE = b"\x04", b"\x15", b"\x7f\x08"
_LAST_CHARACTER = re.compile(rb"[^\x80-\xbf][\x80-\xbf]*\Z")


class HiddenInput:
    """Reads stdin a line at a time, and does the line editing that the terminal would."""

    def __init__(self) -> None:
        self.is_terminal = os.isatty(STDIN)
        self._unread = b""
        self._is_skipping = False
        self._is_prompting = False

    def ask(self, prompt: str) -> None:
        """Show a prompt, if stdin is a terminal."""
        if self.is_terminal:
            _show(strip_controls(prompt))
            self._is_prompting = True

    def end_prompt(self, echoed: str = "") -> None:
        """End the prompt's line, showing `echoed` as the answer."""
        if self._is_prompting:
            _show(f"{echoed}\n")
        self._is_prompting = False

    async def line(self) -> str | None:
        """Read a line, or return None at the end of the input.

        An overlong line is returned at once, cut short, and the next call skips the rest of it.
        """
        line = bytearray()
        while len(line) <= _LONGEST_LINE:
            if not (byte := await self._next_byte()) or self._ends_input(byte, line):
                return self._text(line) if line else None
            if byte == b"\n" and not self._is_skipping:
                return self._text(line)
            if self._is_skipping:
                self._is_skipping = byte != b"\n"
            else:
                self._edit(line, byte)
        self._is_skipping = True
        return self._text(line)

    async def _next_byte(self) -> bytes:
        if not self._unread:
            with suppress(OSError):  # The terminal has closed.
                self._unread = await read_some()
        if self._is_skipping and b"\n" not in self._unread:
            self._unread = self._unread[-1:]
        byte, self._unread = self._unread[:1], self._unread[1:]
        return byte

    def _ends_input(self, byte: bytes, line: bytearray) -> bool:
        return self.is_terminal and byte == _END_OF_INPUT and not line

    def _edit(self, line: bytearray, byte: bytes) -> None:
        if self.is_terminal and byte in _ERASE:
            line[:] = _LAST_CHARACTER.sub(b"", line)
        elif self.is_terminal and byte == _KILL_LINE:
            line.clear()
        else:
            line += byte

    def _text(self, line: bytearray) -> str:
        """Decode a line. At a terminal, the escapes of arrow keys and of a paste are dropped."""
        text = decode_text(bytes(line))
        return (strip_controls(text) if self.is_terminal else text).strip()


@contextmanager
def hidden_input() -> Iterator[HiddenInput]:
    """Turn the terminal's echo off for the block.

    Input that is left unread is discarded, so that it never reaches the shell.
    """
    typed = HiddenInput()
    if not typed.is_terminal:
        yield typed
        return
    before, during = termios.tcgetattr(STDIN), termios.tcgetattr(STDIN)
    # The terminal's own line editing would cut a long address, at 1,024 bytes on macOS.
    during[_LOCAL_MODES] &= ~(termios.ECHO | termios.ECHONL | termios.ICANON)
    keys, disabled = during[_CONTROL_KEYS], os.fpathconf(STDIN, "PC_VDISABLE")
    keys[termios.VMIN], keys[termios.VTIME] = 1, 0
    keys[termios.VSUSP] = keys[termios.VQUIT] = disabled  # Either key would leave the echo off.
    termios.tcsetattr(STDIN, termios.TCSANOW, during)
    try:
        yield typed
    finally:
        typed.end_prompt()
        with suppress(termios.error):
            termios.tcsetattr(STDIN, termios.TCSAFLUSH, before)


def _show(text: str) -> None:
    with suppress(OSError):
        print(text, end="", file=sys.stderr, flush=True)

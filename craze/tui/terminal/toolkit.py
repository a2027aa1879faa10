"""The parts of urwid that craze uses. Its widgets and other loops would be a fifth of the start."""

from craze.system.lean_imports import defer_package

defer_package("urwid")
defer_package("urwid.event_loop")

# ruff: noqa: E402
from urwid.canvas import Canvas
from urwid.display.common import INPUT_DESCRIPTORS_CHANGED, AttrSpec, InputClosedError
from urwid.display.raw import Screen
from urwid.event_loop.trio_loop import TrioEventLoop
from urwid.signals import connect_signal, disconnect_signal
from urwid.util import set_encoding

__all__ = [
    "INPUT_DESCRIPTORS_CHANGED",
    "AttrSpec",
    "Canvas",
    "InputClosedError",
    "Screen",
    "TrioEventLoop",
    "connect_signal",
    "disconnect_signal",
    "set_encoding",
]

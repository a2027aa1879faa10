"""Importing part of a package."""

import sys

LEAN = """
import sys, craze.tui.run, urwid
print("urwid.widget" in sys.modules, urwid.Text("hi").text, urwid.event_loop.MainLoop.__name__)
"""


def test_the_tui_imports_no_widgets_of_urwid_and_they_still_come_when_named(world):
    assert world.run(sys.executable, "-P", "-c", LEAN).stdout == "False hi MainLoop\n"

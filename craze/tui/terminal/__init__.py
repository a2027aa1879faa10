"""The real terminal, driven through urwid. Nothing else in the TUI imports urwid."""

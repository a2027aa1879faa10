"""The real terminal, through urwid. Nothing else in the TUI imports urwid."""

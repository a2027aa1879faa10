"""What the TUI shows, as plain data. Start at `session_view.py` and `list_view.py`."""

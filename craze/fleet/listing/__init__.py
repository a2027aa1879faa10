"""The list of sessions, as the TUI and the browser both show it. Start at `feed.py`."""

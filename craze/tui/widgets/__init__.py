"""Functions that draw state as lines. Start at `session_layout.py` and `list_layout.py`."""

"""`craze ps`. Start at `command.py`."""

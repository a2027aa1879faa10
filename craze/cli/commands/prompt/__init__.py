"""`craze prompt`, whose session runs in the command's own process. Start at `command.py`."""

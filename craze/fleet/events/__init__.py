"""The events that `craze events` prints. Start at `stream.py`."""

"""Full-text search over the journals of all sessions. Start at `query.py`."""

"""One inbox for the permissions, questions and plans of all sessions. Start at `inbox.py`."""

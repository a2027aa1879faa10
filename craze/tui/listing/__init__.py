"""The session list: where its rows come from, and what its keys do. Start at `session_list.py`."""

"""The one fold from events to a session's state, shared by the host and every client.

Start with `model.py`. It writes the entries of `transcript.py`, and `snapshots.py` sends and
restores it. `results.py` is a second, smaller fold, from events to the results of turns.
"""

"""`craze auth`. Start at `command.py`; `chatgpt.py` has the sign-in through a browser."""

"""The `Agent` for programs that answer one prompt and exit, with an adapter for each one's output.

Start with `agent.py`, and then `adapter.py`.
"""

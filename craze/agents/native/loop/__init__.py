"""The turn loop. Each step is one model request and its tool calls. Start with `turn.py`."""

"""The control protocol, version 1: between a client and a host or the hub.

Start with `calls.py`, then `commands.py` and `events.py`. The classes here name the published
schemas, and their docstrings are the schemas' descriptions.
"""

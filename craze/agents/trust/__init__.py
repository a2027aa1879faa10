"""Folder trust: a repository's own agent configuration runs only once its folder is trusted.

`table.py` says which files each agent loads, `sources.py` reads them, `review.py` finds the user's
answer, and `gate.py` decides how the agent starts.
"""

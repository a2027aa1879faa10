"""The native agent's access to models: their APIs, their keys and sign-ins, and their catalog.

Start at `models.service`, which is all that a session uses.
"""

"""Handing a prompt to a session, following it to its end, and saying what came of it."""

"""Telling the multiplexer that craze runs in, herdr or roost, how the session stands."""

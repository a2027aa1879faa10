"""Processes, locks, sockets and terminals: all that differs between systems."""

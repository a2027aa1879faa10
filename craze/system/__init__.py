"""Processes, files, locks, sockets and terminal text: the operating system as craze uses it.

All that differs between Linux and macOS is here, and nothing here knows about sessions. Start with
`child`, which runs a program and ends all that it started, and `locks`.
"""

"""What drives sessions to an end: reviewing, syncing and landing their work.

Each task is one function that every client calls. It prints nothing, and returns a typed result.
"""

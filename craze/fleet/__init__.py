"""What spans sessions: identity, search, events, asks, messages and health."""

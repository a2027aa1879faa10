"""The one interface that a session drives, and everything that implements it."""

"""The commands that talk to a forge."""

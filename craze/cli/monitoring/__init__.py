"""The commands that tell who needs attention, and carry messages."""

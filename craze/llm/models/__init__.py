"""Which models there are, what pays for each, and how a session reaches one."""

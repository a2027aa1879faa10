"""The commands that hand work to a session, and follow or end it."""

"""What the keys and the mouse do in a session, one feature to a file."""

"""`craze ps`."""

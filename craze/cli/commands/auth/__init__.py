"""`craze auth`."""

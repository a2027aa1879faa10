"""`craze logs`."""

"""`craze prompt`."""

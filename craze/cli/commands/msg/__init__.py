"""`craze msg`."""

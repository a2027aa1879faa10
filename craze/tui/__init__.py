"""The terminal UI: a client of the control protocol like any other."""

"""The stream of `craze events`."""

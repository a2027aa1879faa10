"""Shapes of output that several commands share."""

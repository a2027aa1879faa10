"""What goes on a wire, as types and pure functions."""

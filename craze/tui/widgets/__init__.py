"""Each part of the screen, as a function from state to lines."""

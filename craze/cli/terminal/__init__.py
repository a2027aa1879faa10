"""The commands that open the terminal interface."""

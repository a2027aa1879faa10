"""Opening the TUI from a command line."""

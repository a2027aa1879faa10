"""The TUI's use of its own machine: the clipboard, other programs, files and images."""

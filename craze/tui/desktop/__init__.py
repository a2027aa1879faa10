"""What the TUI asks of the machine it runs on: clipboard, editor, shell, files and images."""

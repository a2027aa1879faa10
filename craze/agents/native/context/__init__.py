"""What a session reads from disk before it starts: instructions, commands and personas."""

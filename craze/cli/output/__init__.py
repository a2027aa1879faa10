"""The output that several commands share: tables, JSON lines and progress on a terminal."""

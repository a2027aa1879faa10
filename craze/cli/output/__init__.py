"""The output that several commands share: tables, JSON lines and a progress bar."""

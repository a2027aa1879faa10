"""Other machines, reached through the user's own OpenSSH."""

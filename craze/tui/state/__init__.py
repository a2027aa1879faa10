"""What the user has typed, chosen and scrolled to, as plain data."""

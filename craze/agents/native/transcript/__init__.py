"""A conversation on disk: its format, its file, and what its entries add up to."""

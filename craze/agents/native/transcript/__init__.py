"""A conversation on disk: its format, its file, and the context that its entries add up to."""

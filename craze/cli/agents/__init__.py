"""The commands about providers and their keys."""

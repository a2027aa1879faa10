"""Slash commands: finding them on disk, naming and expanding them, and listing them for clients."""

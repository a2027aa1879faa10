"""The commands about a session's files and its confinement."""

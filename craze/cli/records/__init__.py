"""The commands that read, label and remove what is kept of sessions."""

"""The scripted model: one script, and the four APIs that it is served through."""

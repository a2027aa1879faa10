"""The tools that the model calls, one to a file, and what they share."""

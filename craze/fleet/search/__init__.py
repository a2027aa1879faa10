"""Finding where something was said, in any session."""

"""The boxes that float over a scene, one to a file."""

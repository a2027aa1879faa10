"""The pictures in the docs, taken of the real program."""

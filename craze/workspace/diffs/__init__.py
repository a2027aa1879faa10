"""Diffs: their typed model (`patch`), making one with git (`comparison`), and following a line
from one version of a file to the next (`line_tracking`).
"""

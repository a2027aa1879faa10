"""The files before and after each turn, kept in a git directory of craze's own."""

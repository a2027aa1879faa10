"""A file or a folder for each command, named after it. `default.py` is `craze` with no command."""

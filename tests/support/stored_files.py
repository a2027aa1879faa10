"""Searching folders that live processes may still be writing."""

from contextlib import suppress


def files_with(text, *folders):
    """The plain files that hold `text`. A temporary one may be renamed before it is read."""
    found = []
    for path in (path for folder in folders for path in folder.rglob("*")):
        with suppress(FileNotFoundError):
            if path.is_file() and not path.is_symlink() and text.encode() in path.read_bytes():
                found.append(path)
    return found

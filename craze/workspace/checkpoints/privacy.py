"""Which files only their owner could read, so that a deleted one comes back as private."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from craze.workspace.git import join_paths, split_paths

_NAME = "private"


def note_private(folder: Path, paths: Collection[bytes]) -> None:
    """Once private, always so: the list only grows. Raises `OSError`."""
    if paths and (news := set(paths) - private_paths(folder)):
        with (folder / _NAME).open("ab") as file:
            file.write(join_paths(news))


def private_paths(folder: Path) -> set[bytes]:
    with suppress(FileNotFoundError):
        return set(split_paths((folder / _NAME).read_bytes()))
    return set()

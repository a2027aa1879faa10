"""Removing a folder that others have filled."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path


def remove_tree(root: Path) -> None:
    """Read-only folders too, such as Go's module cache has. Raises `OSError`."""
    try:
        shutil.rmtree(root)
    except PermissionError:
        for parent, names, _ in os.walk(root):
            for folder in (Path(parent, name) for name in names):
                with suppress(OSError):
                    if not folder.is_symlink():
                        folder.chmod(stat.S_IRWXU)
        shutil.rmtree(root)

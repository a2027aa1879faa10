"""How much room craze's files take."""

import os
from contextlib import suppress
from itertools import chain
from pathlib import Path

from craze.store.paths import cache_path, craze_dir
from protocol.frozen import frozen

_BLOCK_BYTES = 512


@frozen
class Usage:
    path: str
    bytes: int


def measure_disk() -> list[Usage]:
    """Each entry of the craze directory and the cache tree, largest first. It blocks."""
    roots = dict.fromkeys((craze_dir(), cache_path("hosts").parent))
    found = [Usage(str(path), _bytes_under(path)) for root in roots for path in root.glob("*")]
    return sorted(found, key=lambda usage: (-usage.bytes, usage.path))


def _bytes_under(top: Path) -> int:
    """As `du` counts: blocks, a hard link once, and no symbolic link followed."""
    blocks: dict[tuple[int, int], int] = {}
    walked = () if top.is_symlink() else os.walk(top)
    inside = (Path(folder, name) for folder, folders, files in walked for name in folders + files)
    for path in chain([top], inside):
        with suppress(OSError):
            status = path.lstat()
            blocks[status.st_dev, status.st_ino] = status.st_blocks
    return sum(blocks.values()) * _BLOCK_BYTES

"""Putting files back. Only a file whose present bytes are in a checkpoint is ever replaced."""

import os
import stat
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import trio

from craze.workspace.checkpoints.changes import Change, path_bytes
from craze.workspace.checkpoints.store import Store, blob_id, name_of_blob
from craze.workspace.repository import real

_LINK, _EXECUTABLE = "120000", "100755"
_BATCH = 16


async def restore(
    store: Store, root: Path, inside: str, changes: Sequence[Change], private: Collection[bytes]
) -> list[str]:
    """Make each change, deletions first. Returns the paths that had to be left as they are."""
    ordered, left = sorted(changes, key=lambda change: bool(change.new)), []
    for start in range(0, len(ordered), _BATCH):
        batch = ordered[start : start + _BATCH]
        blobs = iter(await store.read_blobs(blob_id(each.new) for each in batch if each.new))
        for change in batch:
            content = next(blobs) if change.new else None
            mode = 0o600 if path_bytes(change.path) in private else 0o666
            if not await trio.to_thread.run_sync(_apply, root, inside, change, content, mode):
                left.append(change.path)
    return sorted(left)


def _apply(root: Path, inside: str, change: Change, content: bytes | None, mode: int) -> bool:
    path = root / os.fsdecode(path_bytes(change.path))
    try:
        if real(path.parent) != path.parent or not _holds(path, change.old):
            return False
        if content is None:
            path.unlink()
            _remove_empty_folders(path.parent, root / inside)
        else:
            _write(path, change.new.partition(" ")[0], content, mode)
    except OSError:
        return False
    return True


def _holds(path: Path, state: str) -> bool:
    """Whether `path` is as the checkpoint says. Its bytes decide, not its size and times."""
    if not os.path.lexists(path):
        return not state
    if path.is_symlink():
        content = os.fsencode(os.readlink(path))  # noqa: PTH115 - `Path` would tidy the target
    elif path.is_dir():
        return not state and _remove_if_hollow(path)
    elif state and path.is_file():
        content = path.read_bytes()
    else:
        return False
    return name_of_blob(content) == blob_id(state)


def _write(path: Path, kind: str, content: bytes, mode: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".craze-{os.urandom(4).hex()}")
    try:
        if kind == _LINK:
            temporary.symlink_to(os.fsdecode(content))
        else:
            _write_file(temporary, path, content, _with_execution(mode, kind == _EXECUTABLE))
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _write_file(temporary: Path, path: Path, content: bytes, mode: int) -> None:
    """Where there is a file, only the executable bit comes from `mode`."""
    with os.fdopen(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        if path.is_file() and not path.is_symlink():
            present = stat.S_IMODE(path.stat().st_mode)
            os.fchmod(file.fileno(), _with_execution(present, bool(mode & stat.S_IXUSR)))
        file.write(content)


def _with_execution(mode: int, executable: bool) -> int:
    if bool(mode & stat.S_IXUSR) == executable:
        return mode
    return mode | (mode & 0o444) >> 2 if executable else mode & ~0o111


def _remove_if_hollow(folder: Path) -> bool:
    """Remove a folder that holds only folders."""
    for each, _, _ in os.walk(folder, topdown=False):
        with suppress(OSError):
            Path(each).rmdir()
    return not folder.exists()


def _remove_empty_folders(folder: Path, workspace: Path) -> None:
    with suppress(OSError):
        while not workspace.is_relative_to(folder):
            folder.rmdir()
            folder = folder.parent

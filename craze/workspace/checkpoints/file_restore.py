"""Writing a rewind's changes to disk.

A file is replaced only if a snapshot holds its present bytes, so a rewind can always be undone.
"""

import os
import stat
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import trio

from craze.system.user_files import change_content
from craze.workspace.checkpoints.changes import FileChange, path_bytes, path_on_disk
from craze.workspace.checkpoints.file_attributes import FileAttributes
from craze.workspace.checkpoints.store import CheckpointStore, blob_id, name_of_blob
from craze.workspace.repository import real_path

_LINK, _EXECUTABLE = "120000", "100755"
_BATCH = 16


def blocked(root: Path, changes: Sequence[FileChange]) -> list[str]:
    """The paths that `restore` would be unable to change, as far as that can be seen beforehand."""
    removed = {path_on_disk(root, change.path) for change in changes if not change.new}
    return [each.path for each in changes if _is_blocked(path_on_disk(root, each.path), removed)]


async def restore(
    store: CheckpointStore,
    root: Path,
    inside: str,
    changes: Sequence[FileChange],
    attributes: Mapping[bytes, FileAttributes],
) -> list[str]:
    """Make each change, deletions first. Returns the paths that had to be left as they are."""
    ordered, left = sorted(changes, key=lambda change: bool(change.new)), []
    for start in range(0, len(ordered), _BATCH):
        batch = ordered[start : start + _BATCH]
        blobs = iter(await store.read_blobs(blob_id(each.new) for each in batch if each.new))
        for change in batch:
            content = next(blobs) if change.new else None
            known = attributes.get(path_bytes(change.path), FileAttributes())
            if not await trio.to_thread.run_sync(_apply, root, inside, change, content, known):
                left.append(change.path)
    return sorted(left)


def _is_blocked(path: Path, removed: Collection[Path]) -> bool:
    """Whether `path` cannot be written.

    A file or link may be where it needs a folder, a folder may be in its place, or we may lack
    rights.
    """
    if any(parent in removed for parent in path.parents):
        return False
    folder = next(parent for parent in path.parents if os.path.lexists(parent))
    if (
        real_path(folder) != folder
        or not folder.is_dir()
        or not os.access(folder, os.W_OK | os.X_OK)
    ):
        return True
    within = () if path.is_symlink() else os.walk(path)
    return any(Path(top, name) not in removed for top, _, names in within for name in names)


def _apply(
    root: Path, inside: str, change: FileChange, content: bytes | None, known: FileAttributes
) -> bool:
    """Make one change, and return whether the file is now as wanted."""
    path = path_on_disk(root, change.path)
    try:
        if real_path(path.parent) != path.parent:
            return False
        if not _holds(path, change.old):  # It may be back already, through another hard link.
            return content is not None and _holds(path, change.new)
        if content is None:
            path.unlink()
            _remove_empty_folders(path.parent, root / inside)
        else:
            _write(path, change.new, content, known)
    except OSError:
        return False
    return True


def _holds(path: Path, state: str) -> bool:
    """Whether `path` is in `state`, by its bytes. An empty folder in the way is removed."""
    if not os.path.lexists(path):
        return not state
    if path.is_symlink():
        content = os.fsencode(os.readlink(path))  # noqa: PTH115 - `Path` would tidy the target
    elif path.is_dir():
        return not state and _remove_if_no_files(path)
    elif state and path.is_file():
        content = path.read_bytes()
    else:
        return False
    return name_of_blob(content) == blob_id(state)


def _write(path: Path, state: str, content: bytes, known: FileAttributes) -> None:
    """Write one file or symbolic link.

    Its hard links are kept only if it had them when it had this content. A link that was made since
    belongs to another file, which the rewind must not change.
    """
    is_executable, is_link = state.startswith(_EXECUTABLE), state.startswith(_LINK)
    if path.is_file() and not (is_link or path.is_symlink()):
        was_linked = (path.lstat().st_ino, blob_id(state)) in known.links
        change_content(path, content, keep_links=was_linked)
        _set_execution(path, is_executable)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".craze-{os.urandom(4).hex()}")
    try:
        if is_link:
            temporary.symlink_to(os.fsdecode(content))
        else:
            _create(temporary, content, is_executable, known)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _create(path: Path, content: bytes, is_executable: bool, known: FileAttributes) -> None:
    mode = _with_execution(0o666 if known.mode is None else known.mode, is_executable)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(content)
        if known.mode is not None:
            os.fchmod(file.fileno(), mode)
        if known.owner:
            with suppress(PermissionError):  # If we cannot set the owner, the file stays ours.
                os.fchown(file.fileno(), *known.owner)


def _set_execution(path: Path, is_executable: bool) -> None:
    mode = stat.S_IMODE(path.stat().st_mode)
    if (wanted := _with_execution(mode, is_executable)) != mode:
        path.chmod(wanted)


def _with_execution(mode: int, executable: bool) -> int:
    if bool(mode & stat.S_IXUSR) == executable:
        return mode
    return mode | (mode & 0o444) >> 2 if executable else mode & ~0o111


def _remove_if_no_files(folder: Path) -> bool:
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

"""The git index that remembers each file's size and times, so a snapshot reads only changed files.

The index is split: `index` holds only what has changed since `sharedindex.ID` was written, so a
turn rewrites little. git puts that second file in its git directory, and it should be removed with
its session. So the index's folder serves as a git directory, as a linked worktree's does.
"""

import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from craze.system.files import replace_file
from craze.workspace.checkpoints.store import UNUSED_HEAD, CheckpointStore
from craze.workspace.git import Git, join_paths

_SPLIT = {
    "core.splitIndex": "true",
    "splitIndex.maxPercentChange": "1",  # Every reader inserts the new entries one by one.
    "splitIndex.sharedIndexExpire": "now",
}
_ROOT_TREE_ENTRIES = re.compile(rb"TREE.{4}\0(\d+) ", re.DOTALL)
_WORTH_A_PACK = 200
_PACK_FILES = 20_000


class SnapshotIndex:
    """The index in `folder`, of the checkout at `root`. Call `prepare` before each use."""

    def __init__(self, store: CheckpointStore, root: Path, folder: Path) -> None:
        self.folder, self._path = folder, folder / "index"
        variables = {
            "GIT_DIR": str(folder),
            "GIT_COMMON_DIR": str(store.path),
            "GIT_WORK_TREE": str(root),
        }
        self.git_with_users_settings = Git(root, variables)
        """Only for listing files, since the user's settings say what is ignored."""
        self._git = Git(root, {**store.git().variables, **variables}).with_settings(_SPLIT)

    def prepare(self) -> None:
        self._path.with_suffix(".lock").unlink(missing_ok=True)  # Left by a killed git.
        if not (self.folder / "HEAD").exists():
            replace_file(self.folder / "HEAD", UNUSED_HEAD.encode())

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)

    async def paths(self) -> list[bytes]:
        return await self._git.paths("ls-files", "-z")

    async def touched(self) -> bytes:
        """The paths that may differ from their entries, each ended by a NUL."""
        return await self._git.run("diff-files", "-z", "--name-only")

    def count_entries(self) -> int:
        """How many entries the last `write_tree` found, or 0 if the index has changed since."""
        with suppress(FileNotFoundError):
            if found := _ROOT_TREE_ENTRIES.search(self._path.read_bytes()):
                return int(found[1])
        return 0

    async def write_tree(self, dropped: Collection[bytes], files: list[bytes]) -> str:
        """Update the index and write its tree. A large number of files go straight into packs."""
        if dropped:
            removal = ("update-index", "--force-remove", "-z", "--stdin")
            await self._git.run(*removal, stdin=join_paths(dropped))
        packing = ("-c", "core.bigFileThreshold=1") if len(files) >= _WORTH_A_PACK else ()
        for at in range(0, len(files), _PACK_FILES):
            update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
            await self._git.run(*packing, *update, stdin=join_paths(files[at : at + _PACK_FILES]))
        return await self._git.line("write-tree")


def copy_index(source: Path, target: Path) -> None:
    """Copy one folder's index to another. If it changes meanwhile, the copy may be damaged."""
    with suppress(FileNotFoundError):
        for file in (source / "index", *source.glob("sharedindex.*")):
            shutil.copy2(file, target)  # `copy2` keeps the mtime, which git relies on.

"""The git directory that holds the checkpoints of all sessions of one repository.

It borrows nothing from the user's repository, and reads none of their git settings.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from craze.system.directories import make_directories
from craze.system.files import replace_file
from craze.system.locks import Lock, take_lock
from craze.workspace.checkpoints.log import checkpoints_dir
from craze.workspace.diffs.comparison import read_blobs
from craze.workspace.git import Git

UNUSED_HEAD = "ref: refs/heads/unused\n"
"""git takes a folder for a git directory only if it has a `HEAD`."""
_FILES = {
    # These outrank every `.gitattributes`, so that bytes are stored as they are.
    "info/attributes": "* -text -crlf -filter -ident -working-tree-encoding !eol !diff\n",
    "config": "[core]\nrepositoryformatversion = 0\nbare = false\ncompression = 1\n"
    "quotePath = false\nprotectNTFS = false\n[gc]\nauto = 0\n",
    "HEAD": UNUSED_HEAD,
}
_NO_SETTINGS = {
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_CONFIG_NOSYSTEM": "1",
    "HOME": "/dev/null",  # Before git 2.32, only this keeps the user's settings out.
    "XDG_CONFIG_HOME": "/dev/null",
}


class CheckpointStore:
    def __init__(self, key: str) -> None:
        self.path = checkpoints_dir() / "stores" / key
        self.merges = self.path / "merges"
        """The folder that caches whether two versions of a file merge."""
        self.activity = self.path / "activity"
        """The folder in which running turns publish their tool calls."""

    def git(self) -> Git:
        """A `Git` that uses the store as its repository."""
        place = {"GIT_DIR": str(self.path), "GIT_WORK_TREE": str(self.path)}
        return Git(self.path, place | _NO_SETTINGS)

    async def lock_shared(self) -> Lock:
        """Lock the store for use, and create it if need be.

        No object is pruned while it is held.
        """
        lock = await take_lock(self._lock_path, shared=True)
        try:
            if not (self.path / "HEAD").exists():
                self._create()
        except OSError:
            lock.release()
            raise
        return lock

    async def lock_exclusive(self) -> Lock:
        """Lock the store for pruning, once all its users have let go."""
        return await take_lock(self._lock_path)

    def references(self, session_id: str) -> Path:
        """The folder of the refs that protect a session's objects from pruning."""
        return self.path / "refs" / "sessions" / session_id

    def keep(self, session_id: str, *object_ids: str) -> None:
        """Protect these objects from pruning for as long as the session has checkpoints."""
        make_directories(folder := self.references(session_id))
        for each in object_ids:
            if not (folder / each).exists():
                replace_file(folder / each, f"{each}\n".encode(), durable=False)

    async def read_blobs(self, blob_ids: Iterable[str]) -> list[bytes]:
        """Read these blobs, in order. Raises `GitFailed` if one is missing."""
        return await read_blobs(self.git(), blob_ids)

    @property
    def _lock_path(self) -> Path:
        return self.path.with_name(f"{self.path.name}.lock")

    def _create(self) -> None:
        for folder in ("objects", "refs", "info"):
            make_directories(self.path / folder)
        for name, text in _FILES.items():
            replace_file(self.path / name, text.encode())


def blob_id(state: str) -> str:
    """The blob id in a file's state, which is `<mode> <blob id>`."""
    return state.partition(" ")[2]


def name_of_blob(content: bytes) -> str:
    """The id that git would give to a blob with this content."""
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()

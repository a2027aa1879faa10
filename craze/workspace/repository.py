"""Finding the git checkout around a directory. It reads three small files and runs nothing."""

import hashlib
import os
from pathlib import Path

from craze.errors import Failure
from craze.store.paths import display_path
from craze.system.files import read_bytes
from protocol.frozen import frozen

_POINTER_BYTES = 4096


@frozen
class Repository:
    """One git checkout. Its paths have no symbolic links in them."""

    root: Path
    git_dir: Path
    common_dir: Path
    """The git directory that all worktrees of the repository share."""

    @property
    def main(self) -> Path:
        """The main checkout, or the git directory of a repository that has none."""
        return self.common_dir.parent if self.common_dir.name == ".git" else self.common_dir

    @property
    def key(self) -> str:
        """A file name that is the same for all worktrees of the repository."""
        label = "".join(each if each.isalnum() else "-" for each in self.main.name[:40]).strip("-")
        digest = hashlib.sha256(os.fsencode(self.common_dir)).hexdigest()[:8]
        return f"{label or 'repository'}-{digest}"


def find_repository(directory: str | Path) -> Repository | None:
    start = real_path(directory)
    for root in (start, *start.parents):
        git_dir = pointed_to(root / ".git", "gitdir: ") or real_path(root / ".git")
        if os.path.isfile(git_dir / "HEAD"):  # noqa: PTH113 - `Path.is_file` can raise
            return Repository(root, git_dir, pointed_to(git_dir / "commondir") or git_dir)
    return None


def require_repository(directory: str, needed_by: str) -> Repository:
    """Like `find_repository`, but raise `Failure`. `needed_by` begins its text, as in `a race`."""
    if (repository := find_repository(directory)) is None:
        where = display_path(directory)
        raise Failure(f"{needed_by} needs a git repository, and {where} is in none")
    return repository


def project_of(directory: str) -> str:
    """The repository that `directory` is in, whichever worktree, or else the directory itself."""
    path = repository.main if (repository := find_repository(directory)) else directory
    return os.fsencode(path).decode(errors="replace")


def branch_at(directory: str | Path) -> str:
    """The branch that is checked out in `directory`.

    It is `""` if there is none, or if the repository uses reftable and so keeps it in no plain
    file.
    """
    if (repository := find_repository(directory)) is None:
        return ""
    try:
        head = read_bytes(repository.git_dir / "HEAD", _POINTER_BYTES).decode(errors="replace")
    except OSError:
        return ""
    branch = head.strip().partition("ref: refs/heads/")[2]
    return "" if branch == ".invalid" else branch


def pointed_to(file: Path, prefix: str = "") -> Path | None:
    """The path in one of git's pointer files, such as a worktree's `.git`, or None."""
    try:
        text = os.fsdecode(read_bytes(file, _POINTER_BYTES)).rstrip("\r\n")
        return (
            real_path(file.parent / text.removeprefix(prefix)) if text.startswith(prefix) else None
        )
    except (OSError, ValueError):
        return None


def real_path(path: str | Path) -> Path:
    """`path` with its links resolved. Unlike `Path.resolve`, it does not raise on a loop."""
    return Path(os.path.realpath(path))

"""The record of which worktree a session owns. craze never removes a worktree without one."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path

from craze.errors import Failure
from craze.store.paths import craze_dir, display_path
from craze.system.directories import make_directories
from craze.system.files import error_text, read_bytes, replace_file
from craze.system.ids import is_session_id
from craze.system.locks import Lock, take_lock
from craze.workspace.repository import Repository, find_repository, pointed_to, real_path
from protocol.codec import DecodeError, decode, encode, leftovers, member
from protocol.frozen import frozen
from protocol.text import MIB

VERSION = 1
BRANCH_PREFIX = "craze/"
USERS_BRANCHES = (
    *(f"--exclude={BRANCH_PREFIX}*", "--branches"),
    *(f"--exclude=*/{BRANCH_PREFIX}*", "--remotes"),
)
"""Every local and remote branch but craze's own, as `git rev-list` takes them."""


@frozen(kw_only=True)
class Worktree:
    version: int = member(VERSION, always=True)
    session_id: str
    name: str
    path: str
    branch: str
    base: str
    """The commit that the branch began at."""
    target: str = ""
    """The branch that it started from. Read it through `target_of`, since it may be empty."""
    git_dir: str
    """The main repository's git directory, which outlives the worktree."""
    source: str = ""
    """The user's checkout that it was made from. Empty in the first release's records."""
    set_up_at: float | None = None
    """When its setup command ended, or 0 if it had none. None while unknown, or if not recorded."""
    port: int = 0
    """The first of its block of ports. 0 until one is given, as in the first release's records."""
    sandboxed: bool = False
    """Whether a sandboxed agent has worked here, whose files must not run outside a sandbox."""
    unknown: Mapping[str, object] = leftovers()

    @property
    def backups(self) -> str:
        """The refs below this one keep the commits that craze has taken off the branch."""
        return f"refs/craze/{self.name}"


def worktrees_dir() -> Path:
    return craze_dir() / "worktrees"


def kept_dir() -> Path:
    """The directory with a folder of ignored files for each purged worktree that had some."""
    return worktrees_dir() / "kept"


def worktree_of(session_id: str) -> Worktree | None:
    """The session's worktree, or None. Raises `Failure` if its record cannot be read."""
    if not is_session_id(session_id):
        return None
    path = record_path(session_id)
    try:
        worktree = decode(Worktree, read_bytes(path, MIB))
    except FileNotFoundError:
        return None
    except (OSError, DecodeError) as error:
        raise Failure(f"cannot read {display_path(path)}: {error_text(error)}") from None
    if worktree.version > VERSION:
        raise Failure(f"{display_path(path)} was written by a newer craze")
    return worktree


def all_worktrees() -> Iterator[Worktree]:
    """Every record that can be read. `craze doctor` names the others."""
    for session_id in sessions_with_worktrees():
        with suppress(Failure):
            if worktree := worktree_of(session_id):
                yield worktree


def worktree_around(directory: str | Path) -> Worktree | None:
    """The worktree that is `directory` or holds it, whichever session owns it."""
    inside = real_path(directory)
    if not inside.is_relative_to(real_path(worktrees_dir())):
        return None
    return next((each for each in all_worktrees() if inside.is_relative_to(each.path)), None)


def admin_dir(common_dir: Path, worktree: Worktree, *, first: str = "") -> Path | None:
    """The folder in which a repository keeps this worktree's HEAD and index, if it has one.

    `first` is the name to try before all the others are read.
    """
    wanted = real_path(worktree.path) / ".git"
    folders = chain([common_dir / "worktrees" / first], common_dir.glob("worktrees/*"))
    return next((each for each in folders if pointed_to(each / "gitdir") == wanted), None)


def checkout_of(worktree: Worktree) -> Repository | None:
    """The worktree as its repository lists it, whatever its `.git` file has been made to say."""
    common_dir = Path(worktree.git_dir)
    admin = admin_dir(common_dir, worktree)
    return Repository(Path(worktree.path), admin, common_dir) if admin else None


def source_checkout(worktree: Worktree) -> Path:
    """The user's checkout that the worktree was made from.

    If that is gone or was not recorded, it is the repository's own, or else the git directory.
    """
    git_dir, source = Path(worktree.git_dir), worktree.source and find_repository(worktree.source)
    if source and source.common_dir == git_dir:
        return source.root
    return git_dir.parent if git_dir.name == ".git" else git_dir


def main_checkout(worktree: Worktree) -> Path:
    """The checkout that holds the git directory. For a bare repository, `source_checkout`."""
    git_dir = Path(worktree.git_dir)
    return git_dir.parent if git_dir.name == ".git" else source_checkout(worktree)


def sessions_with_worktrees() -> list[str]:
    return sorted(path.stem for path in (worktrees_dir() / "sessions").glob("*.json"))


async def take_worktrees_lock() -> Lock:
    """Take the lock for adding or removing worktrees. git fails on one that is half made."""
    return await take_lock(worktrees_dir() / "lock")


def save_record(worktree: Worktree) -> None:
    path = record_path(worktree.session_id)
    make_directories(path.parent)
    replace_file(path, encode(worktree) + b"\n")


def drop_record(worktree: Worktree) -> None:
    record_path(worktree.session_id).unlink(missing_ok=True)


def drop_records_of(path: str) -> None:
    """Drop any record of a worktree at `path`.

    One that was removed by hand leaves its record, whose session must not own the next worktree
    there.
    """
    for earlier in all_worktrees():
        if earlier.path == path:
            drop_record(earlier)


def record_path(session_id: str) -> Path:
    return worktrees_dir() / "sessions" / f"{session_id}.json"

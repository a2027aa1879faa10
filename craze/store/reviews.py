"""`reviews/ID/`: a session's review comments, its viewed marks, and the last look at its work.

All clients share the folder. Each change is made under its lock, and readers need none.
"""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Literal

import trio

from craze.errors import Failure
from craze.store.paths import craze_dir, display_path
from craze.store.private_records import read_private, write_private
from craze.system.directories import make_directories, remove_tree
from craze.system.files import os_errors_as, read_bytes, replace_file
from craze.system.ids import is_session_id
from craze.system.locks import take_lock
from protocol.codec import leftovers, member
from protocol.frozen import frozen
from protocol.times import Time

VERSION = 1
_LOCK_SECONDS = 10


@frozen(kw_only=True)
class SavedComment:
    """A comment as it was made. Its lines are found again by comparing `source` with the file."""

    id: int
    path: str
    side: Literal["old", "new"]
    """`old` for a comment on removed lines."""
    first: int
    last: int
    source: str
    """The name of the saved copy of the file in which `first` and `last` count."""
    text: str
    excerpt: str
    author: str = ""
    """The id of the session that wrote it, or `""` for a person."""
    at: Time
    unknown: Mapping[str, object] = leftovers()


@frozen
class ViewedMark:
    path: str
    fingerprint: str
    """The `FileDiff.fingerprint` of the change that was viewed."""


@frozen
class LastLook:
    """The two trees of the whole diff as it was then."""

    old: str
    new: str


@frozen
class Sending:
    """A send that has begun. If it is found later, its prompt may or may not have arrived."""

    prompt_digest: str
    at: Time
    texts: Mapping[str, str]
    """The comments in the prompt, by id."""


@frozen(kw_only=True)
class ReviewRecord:
    version: int = member(VERSION, always=True)
    last_id: int = 0
    """No comment's id is used twice, so that a client cannot remove one that it has not seen."""
    comments: tuple[SavedComment, ...] = ()
    viewed: tuple[ViewedMark, ...] = ()
    look: LastLook | None = None
    sending: Sending | None = None
    unknown: Mapping[str, object] = leftovers()


class ReviewStore:
    """One session's folder. The methods raise `Failure`."""

    def __init__(self, session_id: str) -> None:
        if not is_session_id(session_id):
            raise Failure("this session is too old to keep a review")
        self.folder = craze_dir() / "reviews" / session_id
        self.objects = self.folder / "objects"
        """The git objects of a worktree's uncommitted files, as reviews have shown them."""
        self._record, self._sources = self.folder / "review.json", self.folder / "sources"

    def read(self) -> ReviewRecord:
        return read_private(ReviewRecord, self._record, VERSION) or ReviewRecord()

    async def update(
        self, change: Callable[[ReviewRecord], ReviewRecord], *, source: bytes | None = None
    ) -> ReviewRecord:
        """Save what `change` makes of the record, with the `source` of a comment that it adds."""
        with await take_lock(self.folder / "lock", within=_LOCK_SECONDS):
            record = change(self.read())
            await trio.to_thread.run_sync(self._save, record, source)
        return record

    def read_source(self, comment: SavedComment) -> bytes:
        """The file that the comment was made on, or nothing if the copy has gone."""
        with suppress(OSError):
            return read_bytes(self._sources / comment.source)
        return b""

    def _save(self, record: ReviewRecord, source: bytes | None) -> None:
        needed = {comment.source for comment in record.comments}
        with os_errors_as(f"cannot write {display_path(self.folder)}"):
            if source is not None:
                make_directories(self._sources)
                replace_file(self._sources / source_name(source), source)
            write_private(self._record, record)
            for path in self._sources.glob("*"):
                if path.name not in needed:
                    path.unlink()


def source_name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def forget_review(session_id: str) -> None:
    """Remove a session's folder. Raises `Failure`."""
    if is_session_id(session_id) and (folder := ReviewStore(session_id).folder).exists():
        with os_errors_as(f"cannot remove {display_path(folder)}"):
            remove_tree(folder)

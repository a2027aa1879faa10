"""A session's review: a diff with its comments and viewed marks, shared by every client.

`comments` adds and sends the comments, and `revert` takes a change back. All raise `Failure`.
"""

from dataclasses import replace
from functools import partial

import trio

from craze.fleet.sessions import KnownSession
from craze.store.read_marks import mark_read
from craze.store.reviews import LastLook, ReviewRecord, ReviewStore, ViewedMark
from craze.tasks.comment_places import PlacedComment, place_comments
from craze.tasks.session_diff import SINCE_LAST_LOOK, WHOLE, Scope, SessionDiff, read_diff
from craze.workspace.diffs.patch import FileDiff
from protocol.frozen import frozen

__all__ = [
    "SINCE_LAST_LOOK",
    "WHOLE",
    "Review",
    "Scope",
    "load_review",
    "mark_looked",
    "refresh_marks",
    "set_viewed",
]
_MOST_MARKS = 20_000


@frozen(kw_only=True)
class Review(SessionDiff):
    scope: Scope
    comments: tuple[PlacedComment, ...] = ()
    viewed: frozenset[str] = frozenset()
    """The paths of the files that were marked as viewed, and have not changed since."""
    look: LastLook
    """What `mark_looked` saves."""


async def load_review(session: KnownSession, scope: Scope = WHOLE) -> Review:
    diff, look = await read_diff(session.id, scope, keeps_files=True)
    await trio.to_thread.run_sync(partial(mark_read, session.id, has_host=bool(session.host)))
    return await refresh_marks(session, Review(**vars(diff), scope=scope, look=look))


async def refresh_marks(session: KnownSession, review: Review) -> Review:
    """The same diff, with the comments and viewed marks as they are now.

    It reads one small file, unless a comment has changed.
    """
    record, comments = ReviewStore(session.id).read(), review.comments
    if {(c.id, c.text) for c in record.comments} != {(c.id, c.text) for c in comments}:
        comments = await place_comments(session, record.comments, review.scope, review.files)
    marks = set(record.viewed)
    viewed = frozenset(file.path for file in review.files if _mark_of(file) in marks)
    return replace(review, comments=comments, viewed=viewed)


async def set_viewed(
    session: KnownSession, review: Review, file: FileDiff, is_viewed: bool
) -> Review:
    """Mark a file's change as viewed, or not, and return the review with its marks refreshed."""

    def change(record: ReviewRecord) -> ReviewRecord:
        others = [mark for mark in record.viewed if mark != _mark_of(file)][-_MOST_MARKS:]
        return replace(record, viewed=(*others, _mark_of(file)) if is_viewed else (*others,))

    await ReviewStore(session.id).update(change)
    return await refresh_marks(session, review)


async def mark_looked(session: KnownSession, review: Review) -> None:
    """Make the work, as this review showed it, the start of the next `SINCE_LAST_LOOK`.

    A look at one turn does not count, since it leaves the others unseen.
    """
    if review.scope in (WHOLE, SINCE_LAST_LOOK):
        await ReviewStore(session.id).update(lambda record: replace(record, look=review.look))


def _mark_of(file: FileDiff) -> ViewedMark:
    return ViewedMark(file.path, file.fingerprint)

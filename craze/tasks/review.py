"""A session's review: a diff with its comments and viewed marks, shared by every client.

`comments` adds and sends the comments, and `revert` takes a change back. All raise `Failure`.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

import trio

from craze.client.machines.transfer import is_reachable, machine_of
from craze.fleet.any_machine import mark_read_on
from craze.fleet.sessions import KnownSession
from craze.store.read_marks import mark_read
from craze.store.reviews import LastLook, ReviewRecord, ReviewStore, ViewedMark
from craze.system.terminal_text import row_text
from craze.tasks.bring_home import up_to_date
from craze.tasks.comment_places import PlacedComment, place_comments
from craze.tasks.session_diff import SINCE_LAST_LOOK, WHOLE, Scope, SessionDiff, read_diff
from craze.workspace.checkpoints.changes import path_shown
from craze.workspace.diffs.patch import LINK_MODE, SUBMODULE_MODE, FileDiff, parse_patch
from protocol.control.workspace import DiffResult, ShowDiff
from protocol.frozen import frozen

__all__ = [
    "SINCE_LAST_LOOK",
    "WHOLE",
    "Review",
    "Scope",
    "file_notes",
    "load_hosts_review",
    "load_review",
    "mark_looked",
    "refresh_marks",
    "scope_names",
    "set_viewed",
    "why_no_lines",
]
_MOST_MARKS = 20_000
_CUT = "The rest is too long to show here; craze diff prints it all."


@frozen(kw_only=True)
class Review(SessionDiff):
    scope: Scope
    comments: tuple[PlacedComment, ...] = ()
    viewed: frozenset[str] = frozenset()
    """The paths of the files that were marked as viewed, and have not changed since."""
    look: LastLook
    """What `mark_looked` saves."""


async def load_review(session: KnownSession, scope: Scope = WHOLE) -> Review:
    session = await up_to_date(session)
    diff, look = await read_diff(session.id, scope, keeps_files=True)
    await trio.to_thread.run_sync(partial(mark_read, session.id, has_host=bool(session.host)))
    if session.copy and is_reachable(session.copy):
        await mark_read_on(machine_of(session.copy), session.id)
    return await refresh_marks(session, Review(**vars(diff), scope=scope, look=look))


async def load_hosts_review(
    call: Callable[[ShowDiff], Awaitable[DiffResult]], scope: Scope
) -> Review:
    """What a host says its turns changed. This is for another machine, and can only be read."""
    assert isinstance(scope, int)
    diff = await call(ShowDiff(scope))
    return Review(
        scope=scope,
        turns=diff.turns,
        notice=" ".join(filter(None, (_CUT if diff.truncated else "", diff.notice))),
        files=parse_patch(diff.text),
        session="",
        branch="",
        target="",
        base="",
        look=LastLook("", ""),
    )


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


def scope_names(review: Review | None, *, has_looks: bool) -> dict[Scope, str]:
    """The scopes that can be shown, in order, with a name for each."""
    turns = review.turns if review else ()
    names: dict[Scope, str] = {
        WHOLE: "the whole branch" if review and review.branch else "all turns"
    }
    names |= {each.turn: f"turn {each.turn} · {row_text(each.prompt)}" for each in turns}
    return names | ({SINCE_LAST_LOOK: "since your last look"} if has_looks else {})


def file_notes(diff: FileDiff) -> list[str]:
    """What happened to a file besides its lines, such as `new` or a change of mode."""
    notes = {"added": "new", "deleted": "deleted", "renamed": f"was {path_shown(diff.old_path)}"}
    has_new_mode = diff.old_mode and diff.new_mode and diff.old_mode != diff.new_mode
    mode = f"mode {diff.old_mode} → {diff.new_mode}" if has_new_mode else ""
    kind = {LINK_MODE: "link", SUBMODULE_MODE: "submodule"}.get(diff.new_mode or diff.old_mode, "")
    return list(filter(None, (notes.get(diff.status), mode or kind)))


def why_no_lines(diff: FileDiff) -> str:
    """The sentence that stands in place of a file's hunks, if it has none."""
    if diff.is_binary:
        return "A binary file is not shown."
    if diff.omitted:
        return f"{diff.omitted.capitalize()}; craze diff prints it."
    return "It is empty." if diff.status in ("added", "deleted") else "No line has changed."


def _mark_of(file: FileDiff) -> ViewedMark:
    return ViewedMark(file.path, file.fingerprint)

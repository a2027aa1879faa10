"""Adding, changing and removing review comments, and sending them to the agent as one prompt.

Any session may comment, even one that may only read. It changes only its own comments, and the
host decides whether it may send them. The functions raise `Failure`.
"""

import os
import re
import time
from collections.abc import Collection, Sequence
from dataclasses import replace

import trio

from actors import Latest
from craze.client.follow.context import Deadline, FollowContext
from craze.client.follow.results import Receipt
from craze.client.follow.send import send_only
from craze.errors import Failure
from craze.fleet.sessions import KnownSession
from craze.store.callers import own_session_id
from craze.store.reviews import ReviewRecord, ReviewStore, SavedComment, Sending, source_name
from craze.system.ids import short_id
from craze.system.locks import Lock, take_lock
from craze.system.terminal_text import row_text, spell_escapes, strip_controls
from craze.system.units import counted
from craze.tasks.comment_places import PlacedComment, place_comments
from craze.tasks.prompt_arrival import has_prompt, prompt_digest
from craze.tasks.remote_commands import locator_of
from craze.tasks.review import Review, load_review
from craze.tasks.session_diff import checkout_root, present_content, shown_sides
from craze.workspace.checkpoints.changes import path_shown, path_text
from craze.workspace.diffs.line_tracking import LineMap
from craze.workspace.diffs.patch import SUBMODULE_MODE, FileDiff, Side, split_lines
from craze.workspace.repository import real_path
from protocol.control.limits import QUEUED_TEXT
from protocol.frozen import frozen
from protocol.text import KIB, size, truncate_bytes
from protocol.times import format_time

TEXT_BYTES = 8 * KIB
MOST_COMMENTS = 500
_EXCERPT_BYTES = 2 * KIB
_SEND_SECONDS = 120
_ALREADY_SENT = "the comments have already reached the agent"
_OPENING = (
    "Your work has been reviewed. Address each comment below, and say so if you disagree with "
    "one. Each quotes its lines as the reviewer saw them."
)


@frozen
class SentComments:
    sent: int
    left: int
    """How many did not fit in the prompt. They stay for the next one."""
    receipt: Receipt

    @property
    def line(self) -> str:
        rest = f"; {self.left} did not fit, so send again" if self.left else ""
        return f"sent {counted(self.sent, 'comment')}{rest}"


async def list_comments(session: KnownSession) -> tuple[PlacedComment, ...]:
    """The comments, at their lines' places in the checkout, by path and line."""
    return await place_comments(session, ReviewStore(session.id).read().comments)


async def add_comment(
    session: KnownSession,
    review: Review,
    file: FileDiff,
    side: Side,
    first: int,
    last: int,
    text: str,
) -> PlacedComment:
    """Comment on lines as `review` showed them, even if the file has changed since."""
    if not file.blob(side) or SUBMODULE_MODE in (file.old_mode, file.new_mode):
        raise Failure(f"{_named(file.path)} has no {side} lines to comment on")
    old, new = await shown_sides(session.id, review.scope, file)
    if side == "old":
        to_new = LineMap(old or b"", new or b"")
        if to_new.keeps_all(first, last) and (kept := to_new.follow(first, last)):
            side, (first, last) = "new", kept  # These lines were not removed.
    content = old if side == "old" else new
    return await _add(session, file.path, side, (first, last), content or b"", text)


async def add_comment_at(
    session: KnownSession, typed_path: str, side: Side, first: int, last: int, text: str
) -> PlacedComment:
    """Comment on lines of a file as it is now, or on the `old` side, as it was before the session.

    A relative path starts at the checkout's root, as those of a diff do.
    """
    root = checkout_root(session.workspace)
    place = real_path((root / typed_path).parent) / (root / typed_path).name
    if not place.is_relative_to(root):
        raise Failure(f"{row_text(typed_path)} is outside the session's checkout")
    path = path_text(os.fsencode(place.relative_to(root)))
    if side == "old":
        review = await load_review(session)
        if not (file := next((f for f in review.files if path in (f.path, f.old_path)), None)):
            raise Failure(f"the session has not changed {_named(path)}")
        return await add_comment(session, review, file, side, first, last, text)
    if (content := present_content(root, path)) is None:
        raise Failure(f"the session's checkout has no readable file {_named(path)}")
    return await _add(session, path, side, (first, last), content, text)


async def edit_comment(session: KnownSession, comment_id: int, text: str) -> None:
    caller, text = own_session_id(), _checked(text)

    def change(record: ReviewRecord) -> ReviewRecord:
        _require_own(record, [comment_id], caller)
        edited = (replace(c, text=text) if c.id == comment_id else c for c in record.comments)
        return replace(record, comments=tuple(edited))

    await ReviewStore(session.id).update(change)


async def remove_comments(session: KnownSession, comment_ids: Collection[int]) -> None:
    """Remove all of these comments, or if one cannot be, none.

    It waits for a send that is under way, which would still take them to the agent.
    """
    caller, store = own_session_id(), ReviewStore(session.id)

    def change(record: ReviewRecord) -> ReviewRecord:
        _require_own(record, comment_ids, caller)
        kept = (each for each in record.comments if each.id not in comment_ids)
        return replace(record, comments=tuple(kept))

    with await _lock_sending(store):
        await store.update(change)


async def send_comments(
    session: KnownSession, context: FollowContext | None = None
) -> SentComments:
    """Send the comments as one prompt, loading the session if it has ended.

    They are cleared once the session has accepted the prompt. One that was added or edited
    meanwhile stays. If a send is cut off, the next one looks whether its prompt arrived. A command
    passes its own `context`, which knows its signals.
    """
    store = ReviewStore(session.id)
    deadline = Deadline(Latest(0), trio.current_time() + _SEND_SECONDS)
    context = context or FollowContext(locator_of(session), deadline)
    # Two clients that send at once must not both send the same comments.
    with await _lock_sending(store):
        cut = store.read().sending
        arrived = cut and await has_prompt(session, context.locator, cut.prompt_digest, cut.at)
        if arrived:
            await store.update(_without_sent)
        if not (comments := await list_comments(session)):
            raise Failure(_ALREADY_SENT if arrived else "there are no comments to send")
        inside = real_path(session.workspace).relative_to(checkout_root(session.workspace))
        prompt, count = review_prompt(comments, str(inside))
        texts = {str(each.id): each.text for each in comments[:count]}
        sending = Sending(prompt_digest(prompt), format_time(time.time()), texts)
        await store.update(lambda record: replace(record, sending=sending))
        receipt = await send_only(context, session.id, prompt)
        with trio.CancelScope(shield=True):
            await store.update(_without_sent)
    return SentComments(count, len(comments) - count, receipt)


def review_prompt(comments: Sequence[PlacedComment], inside: str = ".") -> tuple[str, int]:
    """A prompt with as many of the comments as fit, each of them whole, and their number."""
    parts, room = [_OPENING], QUEUED_TEXT - size(_OPENING)
    for number, comment in enumerate(comments, 1):
        part = f"\n\n{number}. {_quoted(comment, inside)}"
        if (room := room - size(part)) < 0:
            break
        parts.append(part)
    return "".join(parts), len(parts) - 1


def remarks_on(comment: PlacedComment) -> list[str]:
    """What a reader must know besides a comment's place."""
    remarks = ["removed lines"] if comment.side == "old" else []
    if comment.is_stale:
        remarks.append(f"stale: the lines {'are back' if remarks else 'have changed or gone'}")
    return [*remarks, f"from session {short_id(comment.author)}"] if comment.author else remarks


def _without_sent(record: ReviewRecord) -> ReviewRecord:
    sent = record.sending.texts if record.sending else {}
    kept = (each for each in record.comments if sent.get(str(each.id)) != each.text)
    return replace(record, comments=tuple(kept), sending=None)


async def _lock_sending(store: ReviewStore) -> Lock:
    return await take_lock(store.folder / "send.lock", within=_SEND_SECONDS)


def _quoted(comment: PlacedComment, inside: str) -> str:
    remarks = "".join(f" ({remark})" for remark in remarks_on(comment))
    fence = max(["``", *re.findall("`+", comment.excerpt)], key=len) + "`"
    heading = row_text(comment.place(inside), 1000) + remarks
    return f"{heading}\n{fence}\n{comment.excerpt}\n{fence}\n{comment.text}"


async def _add(
    session: KnownSession, path: str, side: Side, lines: tuple[int, int], content: bytes, text: str
) -> PlacedComment:
    (first, last), every_line = lines, split_lines(content)
    if b"\0" in content[: 8 * KIB]:
        raise Failure(f"{_named(path)} is a binary file, so it has no lines to comment on")
    if not 1 <= first <= last <= len(every_line):
        raise Failure(f"{_named(path)} has {counted(len(every_line), 'line')}, counted from 1")
    code = b"".join(every_line[first - 1 : last]).decode("utf-8", "replace")
    quoted = strip_controls(spell_escapes(code))
    comment = SavedComment(
        id=0,
        path=path,
        side=side,
        first=first,
        last=last,
        source=source_name(content),
        text=_checked(text),
        excerpt=truncate_bytes(quoted.removesuffix("\n"), _EXCERPT_BYTES),
        author=own_session_id(),
        at=format_time(time.time()),
    )

    def change(record: ReviewRecord) -> ReviewRecord:
        if len(record.comments) >= MOST_COMMENTS:
            raise Failure(f"a review holds {MOST_COMMENTS} comments: send or remove some first")
        added = replace(comment, id=record.last_id + 1)
        return replace(record, last_id=added.id, comments=(*record.comments, added))

    record = await ReviewStore(session.id).update(change, source=content)
    [placed] = await place_comments(session, record.comments[-1:])
    return placed


def _checked(text: str) -> str:
    if not (text := strip_controls(text).strip()):
        raise Failure("the comment is empty")
    if size(text) > TEXT_BYTES:
        raise Failure(f"a comment is at most {TEXT_BYTES // KIB} KiB")
    return text


def _require_own(record: ReviewRecord, comment_ids: Collection[int], caller: str) -> None:
    authors = {comment.id: comment.author for comment in record.comments}
    for each in comment_ids:
        if each not in authors:
            raise Failure(f"there is no comment {each}: it may have been sent or removed")
        if caller and authors[each] != caller:
            raise Failure(f"a session changes only its own comments, and comment {each} is not one")


def _named(path: str) -> str:
    return row_text(path_shown(path))

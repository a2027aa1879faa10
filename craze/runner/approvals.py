"""Holds what an outsider's assignment may not do until a member approves it. No I/O.

Writes to the forge, and pushes that change the CI configuration, are held. A notice on the issue
shows all of the held content, under a random id that the agent never learns, and a member releases
it by commenting `craze release ID`. The id stands for that content alone: whatever the agent does
later gets another.
"""

import re
import secrets
from dataclasses import replace
from typing import cast

from craze.runner import steps
from craze.runner.forge_tools import requests as rq
from craze.runner.record import Assignment, AssignmentTurn, HeldPush, HeldWrite, Post
from craze.runner.trust import is_visible
from protocol.codec import decode, encode
from protocol.text import KIB, size

SHOWN_KIB = 48  # GitHub takes 65,536 characters.
MAX_HELD_WRITES = 20
_COLUMNS = 100
_NOTICE = "-held-"
_RELEASE = re.compile(r"^[ `]*craze release((?:[ ,]+\w+)+)[ `.]*\r?$", re.MULTILINE | re.IGNORECASE)
_WRITE_NAMES = {
    rq.CreateTask.ROUTE: "a new issue",
    rq.CreateDoc.ROUTE: "a new wiki page",
    rq.UpdateDoc.ROUTE: "a change to a wiki page",
    rq.CreateNote.ROUTE: "a new memory note",
    rq.UpdateNote.ROUTE: "a change to a memory note",
}


def needs_approval(request: rq.Request) -> bool:
    """Whether a request is held.

    A comment on its own issue is not: its report goes there anyway.
    """
    return request.WRITES and not isinstance(request, rq.UpdateTask | rq.ProposeCheckpoint)


def held_write(request: rq.Request) -> HeldWrite:
    return HeldWrite(id=_new_id(), route=request.ROUTE, request=encode(request).decode())


def request_of(write: HeldWrite) -> rq.Request:
    return cast(rq.Request, decode(rq.ROUTES[write.route], write.request.encode()))


def waiting(assignment: Assignment) -> list[HeldWrite]:
    """The held writes that have not been released."""
    return [each for each in assignment.held_writes if _released_key(each) not in assignment.taken]


def listing(write: HeldWrite) -> str:
    """A held request's fields, one to a line, as its notice shows them."""
    fields = {name: each for name, each in vars(request_of(write)).items() if each is not None}
    return "\n".join(f"{name}: {each}" for name, each in fields.items())


def verbatim_block(text: str) -> str:
    """Wrap `text` in a code block where nothing can hide in markup, blanks or a long line."""
    escaped = "".join(each if is_visible(each) else ascii(each)[1:-1] for each in text).expandtabs(
        4
    )
    rows = (
        line[at : at + _COLUMNS] + ("↩" if at + _COLUMNS < len(line) else "")
        for line in escaped.split("\n")
        for at in range(0, len(line) or 1, _COLUMNS)
    )
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", escaped))])
    return "\n".join([f"{fence}text", *rows, fence])


def is_notice(marker: str) -> bool:
    """Whether a comment's marker is that of a notice about held content."""
    return _NOTICE in marker


def with_notices(assignment: Assignment) -> Assignment:
    """Queue a notice for each held write that has had none."""
    for write in assignment.held_writes:
        if (shown := f"shown-{write.id}") not in assignment.taken:
            noted = replace(assignment, taken=(*assignment.taken, shown))
            assignment = _with_notice(noted, write.id, _WRITE_NAMES[write.route], listing(write))
    return assignment


def with_push_held(assignment: Assignment, commit: str, changes: str) -> Assignment:
    """Hold a push and queue its notice. It replaces an earlier one, whose id stops working."""
    if assignment.held_push and assignment.held_push.commit == commit:
        return assignment
    push = HeldPush(id=_new_id(), commit=commit)
    what = f"the push of {commit[:12]}, which changes the CI configuration"
    return _with_notice(replace(assignment, held_push=push), push.id, what, changes)


def fits_in_notice(text: str) -> bool:
    """Whether a notice has room to show all of it."""
    return size(text) <= SHOWN_KIB * KIB and size(verbatim_block(text)) <= SHOWN_KIB * KIB


def split_release(comment: str) -> tuple[list[str], str]:
    """The ids that a comment releases, and whatever else it says."""
    ids = [word for words in _RELEASE.findall(comment) for word in re.findall(r"\w+", words)]
    return [*dict.fromkeys(map(str.lower, ids))], _RELEASE.sub("", comment).strip()


def released(assignment: Assignment, held_id: str, comment_key: str) -> Assignment:
    """Queue what was held as `held_id`, and use the id up in the same change of the record."""
    name = f"{comment_key}-{held_id}"
    post = Post(id=steps.stable_id(assignment, name), body=f"Released `{held_id}`.")
    if (push := assignment.held_push) and push.id == held_id:
        approved = replace(assignment, held_push=None, approved=push.commit)
        turn = AssignmentTurn(
            id=name, prompt="", report=post.body, checked=push.commit, merged=True
        )
        return steps.with_turn(approved, replace(turn, doing="pushing the released work"))
    if write := next((each for each in waiting(assignment) if each.id == held_id), None):
        used = replace(assignment, taken=(*assignment.taken, _released_key(write)))
        return steps.with_post(used, replace(post, released=held_id))
    why = "it is mistyped, was released before, or later work has taken its place"
    return steps.with_comment(assignment, name, f"Nothing is held as `{held_id}`: {why}.")


def _with_notice(assignment: Assignment, held_id: str, what: str, text: str) -> Assignment:
    body = (
        f"**Held for a member's word**: {what}. This issue's author is not a trusted member.\n\n"
        f"{verbatim_block(text)}\n\n"
        f"To let exactly this through, comment `craze release {held_id}` while the issue is open "
        "and has its label. Otherwise nothing happens."
    )
    post = Post(id=steps.stable_id(assignment, f"held-{held_id}"), body=body)
    return steps.with_post(assignment, post)


def _released_key(write: HeldWrite) -> str:
    return f"released-{write.id}"


def _new_id() -> str:
    return secrets.token_hex(4)

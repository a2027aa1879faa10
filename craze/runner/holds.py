"""What an outsider's assignment may do only on a member's word, and how that is given. No I/O.

A notice on the issue shows the whole of what is held, under a random id that the agent never
learns. The id stands for that content alone: whatever the agent does later gets another.
"""

import re
import secrets
from dataclasses import replace
from typing import cast

from craze.runner import steps
from craze.runner.characters import is_drawn
from craze.runner.forge_tools import requests as rq
from craze.runner.record import Assignment, HeldPush, HeldWrite, Post
from protocol.codec import decode, encode
from protocol.text import KIB, size

SHOWN_KIB = 48  # GitHub takes 65,536 characters.
MOST_WRITES = 20
_COLUMNS = 100
_NOTICE = "-held-"
_RELEASE = re.compile(r"^[ `]*craze release((?:[ ,]+\w+)+)[ `.]*\r?$", re.MULTILINE | re.IGNORECASE)
_WRITES = {
    rq.CreateTask.ROUTE: "a new issue",
    rq.CreateDoc.ROUTE: "a new wiki page",
    rq.UpdateDoc.ROUTE: "a change to a wiki page",
    rq.CreateNote.ROUTE: "a new memory note",
    rq.UpdateNote.ROUTE: "a change to a memory note",
}


def needs_word(asked: rq.Request) -> bool:
    """A comment on its own issue does not: the agent's last message goes there anyway."""
    return asked.WRITES and not isinstance(asked, rq.UpdateTask)


def held_write(asked: rq.Request) -> HeldWrite:
    return HeldWrite(id=_new_id(), route=asked.ROUTE, request=encode(asked).decode())


def request_of(write: HeldWrite) -> rq.Request:
    return cast(rq.Request, decode(rq.ROUTES[write.route], write.request.encode()))


def waiting(assignment: Assignment) -> list[HeldWrite]:
    return [each for each in assignment.held_writes if _done(each) not in assignment.taken]


def listing(write: HeldWrite) -> str:
    fields = {name: each for name, each in vars(request_of(write)).items() if each is not None}
    return "\n".join(f"{name}: {each}" for name, each in fields.items())


def in_full(text: str) -> str:
    """A block in which a page hides nothing, by markup, by blank characters or by width."""
    escaped = "".join(each if is_drawn(each) else ascii(each)[1:-1] for each in text).expandtabs(4)
    rows = (
        line[at : at + _COLUMNS] + ("↩" if at + _COLUMNS < len(line) else "")
        for line in escaped.split("\n")
        for at in range(0, len(line) or 1, _COLUMNS)
    )
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", escaped))])
    return "\n".join([f"{fence}text", *rows, fence])


def is_notice(marker: str) -> bool:
    return _NOTICE in marker


def announced(assignment: Assignment) -> Assignment:
    """The issue is owed a notice of each write that has had none."""
    for write in assignment.held_writes:
        if (shown := f"shown-{write.id}") not in assignment.taken:
            noted = replace(assignment, taken=(*assignment.taken, shown))
            assignment = _owing_notice(noted, write.id, _WRITES[write.route], listing(write))
    return assignment


def with_push_held(assignment: Assignment, commit: str, changes: str) -> Assignment:
    """It takes the place of an earlier one, whose id then releases nothing."""
    if assignment.held_push and assignment.held_push.commit == commit:
        return assignment
    push = HeldPush(id=_new_id(), commit=commit)
    what = f"the push of {commit[:12]}, which changes the CI configuration"
    return _owing_notice(replace(assignment, held_push=push), push.id, what, changes)


def fits(text: str) -> bool:
    """Whether a notice has room to show all of it."""
    return size(text) <= SHOWN_KIB * KIB and size(in_full(text)) <= SHOWN_KIB * KIB


def split_release(comment: str) -> tuple[list[str], str]:
    """The ids that a comment releases, and whatever else it says."""
    ids = [word for words in _RELEASE.findall(comment) for word in re.findall(r"\w+", words)]
    return [*dict.fromkeys(map(str.lower, ids))], _RELEASE.sub("", comment).strip()


def released(assignment: Assignment, held_id: str, comment_key: str) -> Assignment:
    """What was held moves to the outbox, in the same write that uses its id up."""
    name = f"{comment_key}-{held_id}"
    post = Post(id=steps.stable_id(assignment, name), body=f"Released `{held_id}`.")
    if (push := assignment.held_push) and push.id == held_id:
        post = replace(post, commit=push.commit, released=held_id)
        return steps.with_post(replace(assignment, held_push=None), post)
    if write := next((each for each in waiting(assignment) if each.id == held_id), None):
        used = replace(assignment, taken=(*assignment.taken, _done(write)))
        return steps.with_post(used, replace(post, released=held_id))
    why = "it is mistyped, was released before, or later work has taken its place"
    return steps.owing(assignment, name, f"Nothing is held as `{held_id}`: {why}.")


def _owing_notice(assignment: Assignment, held_id: str, what: str, text: str) -> Assignment:
    body = (
        f"**Held for a member's word**: {what}. This issue's author is not a trusted member.\n\n"
        f"{in_full(text)}\n\n"
        f"To let exactly this through, comment `craze release {held_id}` while the issue is open "
        "and has its label. Otherwise nothing happens."
    )
    post = Post(id=f"{assignment.claim[:12]}{_NOTICE}{held_id}", body=body)
    return steps.with_post(assignment, post)


def _done(write: HeldWrite) -> str:
    return f"released-{write.id}"


def _new_id() -> str:
    return secrets.token_hex(4)

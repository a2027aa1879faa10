"""What an assignment does next, and what each step leaves behind. No I/O.

The next step follows from the record alone, and any step can be taken again. So a runner that
starts after a crash has no recovery to do: it reads its records and goes on.
"""

from dataclasses import replace
from typing import Literal, TypeAlias

from craze.runner import comments
from craze.runner.record import Assignment, AssignmentTurn, Post

Step: TypeAlias = Literal["claim", "deliver", "brief", "work", "look", "stop", "done"]
WITHDRAWN = "the issue was closed, or its label removed"
LOST = "another runner has the claim"
HELD_BACK = "its text may have been edited after it was labelled"
NO_SESSION = "it has no session"
_BRIEF = "brief"


def next_step(assignment: Assignment) -> Step:
    if assignment.ending and not assignment.stopped:
        return "stop"
    if assignment.outbox:
        return "deliver"
    if assignment.ending:
        return "done"
    if not assignment.claimed:
        return "claim"
    if _BRIEF not in assignment.taken:
        return "brief"
    return "work" if assignment.turn else "look"


def needs_slot(step: Step) -> bool:
    """A claim does too: a busy runner leaves new issues to the others."""
    return step in ("claim", "brief", "work")


def claimed(assignment: Assignment) -> Assignment:
    assignment = replace(assignment, claimed=True)
    if assignment.held_back:
        return owing(replace(assignment, ending=HELD_BACK), "held", comments.HELD_BACK)
    is_partial = assignment.by_outsider and comments.LEFT_OUT in assignment.body
    return owing(
        assignment, "start", comments.STARTED_WITH_LESS if is_partial else comments.STARTED
    )


def briefed(assignment: Assignment, prompt: str, keys: list[str]) -> Assignment:
    """`keys` name the comments that the first prompt accounts for."""
    return given(replace(assignment, taken=tuple(keys)), _BRIEF, prompt)


def given(assignment: Assignment, key: str, prompt: str) -> Assignment:
    turn = AssignmentTurn(id=stable_id(assignment, key), prompt=prompt)
    return replace(assignment, taken=(*assignment.taken, key), turn=turn)


def adopted(assignment: Assignment) -> Assignment:
    """A CI failure, a message or a local prompt has led to changes."""
    return given(assignment, f"further-{len(assignment.taken)}", prompt="")


def sent_back(assignment: Assignment, complaint: str) -> Assignment:
    """The check failed, and the agent gets another round."""
    turn = assignment.turn
    assert turn
    again = AssignmentTurn(id=f"{turn.id}+", prompt=complaint, round=turn.round + 1)
    return replace(assignment, turn=again)


def concluded(assignment: Assignment, body: str, commit: str = "") -> Assignment:
    assert assignment.turn
    post = Post(id=assignment.turn.id, body=body, commit=commit)
    return with_post(replace(assignment, turn=None), post)


def owing(assignment: Assignment, name: str, body: str) -> Assignment:
    return with_post(assignment, Post(id=stable_id(assignment, name), body=body))


def never_started(assignment: Assignment, body: str) -> Assignment:
    """A follow-up would make no sense to an agent that never had the issue."""
    return replace(concluded(assignment, body), ending=NO_SESSION)


def withdrawn(assignment: Assignment) -> Assignment:
    """An outcome that is already owed is still posted, but nothing more is pushed."""
    if assignment.ending:
        return assignment
    outbox = tuple(map(_unpushed, assignment.outbox))
    ended = replace(assignment, ending=WITHDRAWN, turn=None, outbox=outbox)
    was_working = assignment.turn or (assignment.claimed and _BRIEF not in assignment.taken)
    return owing(ended, "cancelled", comments.CANCELLED) if was_working else ended


def lost(assignment: Assignment) -> Assignment:
    kept = (*assignment.undelivered, *assignment.outbox)
    return replace(assignment, ending=LOST, turn=None, outbox=(), undelivered=kept)


def with_first_post(assignment: Assignment, post: Post) -> Assignment:
    return replace(assignment, outbox=(post, *assignment.outbox[1:]))


def delivered(assignment: Assignment) -> Assignment:
    return replace(assignment, outbox=assignment.outbox[1:])


def undeliverable(assignment: Assignment) -> Assignment:
    kept = (*assignment.undelivered, assignment.outbox[0])
    return replace(delivered(assignment), undelivered=kept)


def _unpushed(post: Post) -> Post:
    if not post.commit:
        return post
    return replace(post, body=comments.left_behind(post.body), commit="", released="")


def with_post(assignment: Assignment, post: Post) -> Assignment:
    commit = post.commit or assignment.commit
    return replace(assignment, outbox=(*assignment.outbox, post), commit=commit)


def stable_id(assignment: Assignment, name: str) -> str:
    return f"{assignment.claim[:12]}-{name}"

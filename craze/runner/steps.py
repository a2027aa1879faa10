"""The state machine of an assignment: its next step, and how each result changes it. No I/O.

The next step follows from the record alone, and any step can be repeated. So a runner that starts
after a crash has no recovery to do: it reads its records and goes on.

The usual order is `claim`, `first_prompt`, then `work` on each turn and `watch` for comments and CI
between turns, and at the end `stop` and `done`. `deliver` cuts in whenever a post is waiting.
"""

from dataclasses import replace
from typing import Literal, TypeAlias

from craze.runner import comments
from craze.runner.record import Assignment, AssignmentTurn, Post

Step: TypeAlias = Literal["claim", "deliver", "first_prompt", "work", "watch", "stop", "done"]
WITHDRAWN = "the issue was closed, or its label removed"
LOST = "another runner has the claim"
HELD_BACK = "its text may have been edited after it was labelled"
NO_SESSION = "it has no session"
_FIRST_PROMPT_KEY = "brief"
"""The entry in `Assignment.taken` that says that the first prompt has been made."""


def next_step(assignment: Assignment) -> Step:
    if assignment.ending and not assignment.stopped:
        return "stop"
    if assignment.outbox:
        return "deliver"
    if assignment.ending:
        return "done"
    if not assignment.claimed:
        return "claim"
    if _FIRST_PROMPT_KEY not in assignment.taken:
        return "first_prompt"
    return "work" if assignment.turn else "watch"


def needs_slot(step: Step) -> bool:
    """Whether a step waits for a free slot.

    A claim does, so a busy runner leaves issues to others.
    """
    return step in ("claim", "first_prompt", "work")


def claimed(assignment: Assignment) -> Assignment:
    """The claim is ours: announce the start, or end at once if the issue is held back."""
    assignment = replace(assignment, claimed=True)
    if assignment.held_back:
        return with_comment(replace(assignment, ending=HELD_BACK), "held", comments.HELD_BACK)
    is_partial = assignment.by_outsider and comments.LEFT_OUT in assignment.body
    return with_comment(
        assignment, "start", comments.STARTED_WITH_LESS if is_partial else comments.STARTED
    )


def with_first_prompt(assignment: Assignment, prompt: str, keys: list[str]) -> Assignment:
    """Queue the first prompt.

    `keys` are the comments that it covers, which get no turn of their own.
    """
    return with_turn(replace(assignment, taken=tuple(keys)), _FIRST_PROMPT_KEY, prompt)


def with_turn(assignment: Assignment, key: str, prompt: str) -> Assignment:
    """Make `prompt` the next turn, and mark `key`, the comment or review behind it, as handled."""
    turn = AssignmentTurn(id=stable_id(assignment, key), prompt=prompt)
    return replace(assignment, taken=(*assignment.taken, key), turn=turn)


def adopted(assignment: Assignment) -> Assignment:
    """Take over a turn begun by a CI failure, a message or a local prompt, to push its work."""
    return with_turn(assignment, f"further-{len(assignment.taken)}", prompt="")


def check_failed(assignment: Assignment, prompt: str) -> Assignment:
    """The check failed, and the agent gets another round."""
    turn = assignment.turn
    assert turn
    again = AssignmentTurn(id=f"{turn.id}+", prompt=prompt, round=turn.round + 1)
    return replace(assignment, turn=again)


def concluded(assignment: Assignment, body: str, commit: str = "") -> Assignment:
    """End the turn, and queue its result as a post that first pushes `commit`, if there is one."""
    assert assignment.turn
    post = Post(id=assignment.turn.id, body=body, commit=commit)
    return with_post(replace(assignment, turn=None), post)


def with_comment(assignment: Assignment, name: str, body: str) -> Assignment:
    """Queue a comment. `name` makes its id, which is the same whenever the step is repeated."""
    return with_post(assignment, Post(id=stable_id(assignment, name), body=body))


def never_started(assignment: Assignment, body: str) -> Assignment:
    """End the assignment: a follow-up would make no sense to an agent that never had the issue."""
    return replace(concluded(assignment, body), ending=NO_SESSION)


def withdrawn(assignment: Assignment) -> Assignment:
    """The issue was closed or unlabelled.

    Queued comments are still posted, but nothing is pushed.
    """
    if assignment.ending:
        return assignment
    outbox = tuple(map(_unpushed, assignment.outbox))
    ended = replace(assignment, ending=WITHDRAWN, turn=None, outbox=outbox)
    was_working = assignment.turn or (
        assignment.claimed and _FIRST_PROMPT_KEY not in assignment.taken
    )
    return with_comment(ended, "cancelled", comments.CANCELLED) if was_working else ended


def lost(assignment: Assignment) -> Assignment:
    """Another runner has the claim: end the assignment, and post nothing more."""
    kept = (*assignment.undelivered, *assignment.outbox)
    return replace(assignment, ending=LOST, turn=None, outbox=(), undelivered=kept)


def with_first_post(assignment: Assignment, post: Post) -> Assignment:
    """Replace the post that is being delivered."""
    return replace(assignment, outbox=(post, *assignment.outbox[1:]))


def delivered(assignment: Assignment) -> Assignment:
    return replace(assignment, outbox=assignment.outbox[1:])


def undeliverable(assignment: Assignment) -> Assignment:
    """The forge refused the first post for good, so set it aside."""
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
    """An id that is unique to this claim, and the same after a restart."""
    return f"{assignment.claim[:12]}-{name}"

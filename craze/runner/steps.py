"""The state machine of an assignment: its next step, and how each result changes it. No I/O.

The next step follows from the record alone, and any step can be repeated. So a runner that starts
after a crash has no recovery to do: it reads its records and goes on.

The usual order is `claim`, `first_prompt`, then `work` on each turn and `watch` the forge between
turns, and at the end `stop`, `finish` and `done`. `deliver` cuts in whenever a post is waiting. A
runner that has lost its lease goes through `stand_by` and back to `claim`.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, TypeAlias

from craze.runner import comments
from craze.runner.record import ON_THE_ISSUE, Assignment, AssignmentTurn, Post, ReplyPlace

Step: TypeAlias = Literal[
    "claim", "deliver", "first_prompt", "work", "watch", "stop", "stand_by", "finish", "done"
]
WITHDRAWN = "the issue was closed, or its label removed"
MERGED = "the pull request was merged"
LOST = "another runner has the claim"
ENDED_ELSEWHERE = "another runner has finished with it"
HELD_BACK = "its text may have been edited after it was labelled"
NO_SESSION = "it has no session"
PROGRESS_KEY = "start"
FIRST_PROMPT_KEY = "brief"
"""The entry in `Assignment.taken` that says that the first prompt has been made."""


def next_step(assignment: Assignment) -> Step:
    if assignment.ending and not assignment.stopped:
        return "stop"
    if assignment.outbox:
        return "deliver"
    if assignment.ending == LOST:
        return "stand_by"
    if assignment.ending:
        return "finish" if assignment.finishing else "done"
    if not assignment.claimed:
        return "claim"
    if FIRST_PROMPT_KEY not in assignment.taken:
        return "first_prompt"
    return "work" if assignment.turn else "watch"


def needs_slot(step: Step) -> bool:
    """Whether a step waits for a free slot.

    A claim does, so a busy runner leaves issues to others.
    """
    return step in ("claim", "first_prompt", "work")


def migrated(assignment: Assignment) -> Assignment:
    """The first release queued a push as a part of its comment. Make that a turn."""
    if (post := next((each for each in assignment.outbox if each.commit), None)) is None:
        return assignment
    approved = post.commit if post.released else assignment.approved
    rest = tuple(each for each in assignment.outbox if not each.commit)
    assignment = replace(assignment, outbox=rest, commit="", approved=approved)
    if assignment.turn or assignment.ending:  # The end of that turn pushes this work too.
        return with_post(assignment, Post(id=post.id, body=post.body))
    return replace(assignment, turn=AssignmentTurn(id=post.id, prompt="", report=post.body))


def claimed(assignment: Assignment) -> Assignment:
    """The claim is ours: announce the start, or end at once if the issue is held back."""
    assignment = replace(assignment, claimed=True)
    if assignment.held_back:
        return with_comment(replace(assignment, ending=HELD_BACK), "held", comments.HELD_BACK)
    body = f"{comments.STARTED}\n\n{comments.partial_note(assignment)}".strip()
    return with_comment(assignment, PROGRESS_KEY, body)


def with_first_prompt(assignment: Assignment, prompt: str, keys: Iterable[str]) -> Assignment:
    """Queue the first prompt. `keys` are the remarks that get no turn of their own.

    If an earlier runner has answered the issue, the prompt only acquaints the agent with its work.
    """
    assignment = replace(assignment, taken=tuple(keys))
    if FIRST_PROMPT_KEY not in assignment.taken:
        return with_turn(assignment, AssignmentTurn(id=FIRST_PROMPT_KEY, prompt=prompt))
    key, doing = _unique("takeover", assignment), "reading the work so far"
    return with_turn(assignment, AssignmentTurn(id=key, prompt=prompt, doing=doing, quiet=True))


def with_turn(assignment: Assignment, turn: AssignmentTurn) -> Assignment:
    """Make `turn` the next. Its id is the key of what it answers, which now counts as handled."""
    queued = replace(turn, id=stable_id(assignment, turn.id))
    return replace(with_taken(assignment, turn.id), turn=queued)


def with_taken(assignment: Assignment, *keys: str) -> Assignment:
    return replace(assignment, taken=(*dict.fromkeys([*assignment.taken, *keys]),))


def adopted(assignment: Assignment, subject: str = "", explanation: str = "") -> Assignment:
    """Take over a turn begun by a CI failure, a message or a local prompt, to push its work.

    The agent's `explanation` of a CI failure is posted even if it has changed nothing.
    """
    turn = AssignmentTurn(
        id=_unique("further", assignment),
        prompt="",
        subject=subject,
        report=explanation or comments.FURTHER_WORK,
        place=ReplyPlace(pull=assignment.pull),
        quiet=not explanation,
    )
    return with_turn(assignment, turn)


def with_notice(assignment: Assignment, key: str, text: str) -> Assignment:
    """Give a session in a pool what would have woken one here."""
    place = ReplyPlace(pull=assignment.pull)
    return with_turn(assignment, AssignmentTurn(id=key, prompt=text, place=place))


def base_moved(assignment: Assignment, base: str) -> Assignment:
    turn = AssignmentTurn(
        id=_unique("base", assignment),
        prompt="",
        doing=f"bringing in `{assignment.base_branch}`",
        place=ReplyPlace(pull=assignment.pull),
        quiet=True,
    )
    return with_turn(replace(assignment, base=base), turn)


def checking_again(assignment: Assignment) -> Assignment:
    """The work is not what the check last saw, so the session runs that once more."""
    turn = assignment.turn
    assert turn
    again = replace(
        turn,
        id=f"{turn.id}+",
        prompt="Run the check.",
        doing="running the check",
        subject="Make the check pass",
        checks_only=True,
        incarnation="",
        accepted=False,
    )
    return replace(assignment, turn=again)


def concluded(assignment: Assignment, body: str) -> Assignment:
    """End the turn, and queue its answer, if there is one, ahead of any notice about it."""
    turn = assignment.turn
    assert turn
    answer = [Post(id=turn.id.rstrip("+"), body=body, place=turn.place)] if body else []
    return replace(assignment, turn=None, outbox=(*answer, *assignment.outbox))


def with_comment(
    assignment: Assignment, name: str, body: str, place: ReplyPlace = ON_THE_ISSUE
) -> Assignment:
    """Queue a comment. `name` makes its id, which is the same whenever the step is repeated."""
    return with_post(assignment, Post(id=stable_id(assignment, name), body=body, place=place))


def never_started(assignment: Assignment, body: str) -> Assignment:
    """End the assignment: a follow-up would make no sense to an agent that never had the issue."""
    return replace(concluded(assignment, body), ending=NO_SESSION)


def withdrawn(assignment: Assignment) -> Assignment:
    """The issue was closed or unlabelled.

    Queued comments are still posted, but nothing is pushed.
    """
    if assignment.ending:
        return assignment
    ended, turn = replace(assignment, ending=WITHDRAWN, turn=None), assignment.turn
    if turn and turn.report and not turn.quiet:
        return concluded(replace(ended, turn=turn), comments.left_behind(turn.report))
    is_starting = assignment.claimed and FIRST_PROMPT_KEY not in assignment.taken
    was_working = is_starting or (turn and not turn.quiet)
    return with_comment(ended, "cancelled", comments.CANCELLED) if was_working else ended


def stopped(assignment: Assignment) -> Assignment:
    return replace(assignment, stopped=True, finishing=assignment.claimed)


def lost(assignment: Assignment) -> Assignment:
    """Another runner has the claim: stop the work, and post nothing more."""
    kept = (*assignment.undelivered, *assignment.outbox)
    return replace(assignment, ending=LOST, turn=None, outbox=(), undelivered=kept)


def standing_by(assignment: Assignment, claim: str, bearer: str) -> Assignment:
    """Begin afresh, to take the assignment back if its new holder dies too."""
    return Assignment(
        issue=assignment.issue,
        labelling=assignment.labelling,
        title=assignment.title,
        body=assignment.body,
        labelled_at=assignment.labelled_at,
        by_outsider=assignment.by_outsider,
        held_back=assignment.held_back,
        claim=claim,
        takeovers=assignment.takeovers + assignment.claimed,
        first_claim=assignment.first_claim,
        bearer=bearer,
        undelivered=assignment.undelivered,
        leaking=assignment.leaking,
        unknown=assignment.unknown,
    )


def with_first_post(assignment: Assignment, post: Post) -> Assignment:
    """Replace the post that is being delivered."""
    return replace(assignment, outbox=(post, *assignment.outbox[1:]))


def delivered(assignment: Assignment) -> Assignment:
    return replace(assignment, outbox=assignment.outbox[1:])


def undeliverable(assignment: Assignment) -> Assignment:
    """The forge refused the first post for good, so set it aside."""
    kept = (*assignment.undelivered, assignment.outbox[0])
    return replace(delivered(assignment), undelivered=kept)


def with_post(assignment: Assignment, post: Post) -> Assignment:
    return replace(assignment, outbox=(*assignment.outbox, post))


def stable_id(assignment: Assignment, name: str) -> str:
    """An id that is unique to this assignment, and the same after a restart or a takeover."""
    return f"{(assignment.first_claim or assignment.claim)[:12]}-{name}"


def _unique(name: str, assignment: Assignment) -> str:
    return f"{name}-{assignment.takeovers}-{len(assignment.taken)}"

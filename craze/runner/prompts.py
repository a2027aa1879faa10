"""What an assignment's agent is told. All text that comes here is trusted already. No I/O."""

from collections.abc import Sequence

from craze.forge.profiles import Profile
from craze.forge.types import Comment, Review
from craze.runner.forge_tools.requests import Note
from craze.runner.record import Assignment, AssignmentTurn
from craze.system.terminal_text import row_text, strip_controls
from protocol.text import KIB, marked_tail, size, truncate_bytes

PROMPT_BYTES = 256 * KIB
_NOTES_BYTES = 16 * KIB
_EARLIER_BYTES = 64 * KIB
_HUNK_BYTES = KIB
_READING = "Change no files. "
_WRITING = (
    "Work in this directory, a git worktree of your own. When your turn ends, craze commits what "
    "you left uncommitted and does any pushing. Do not push, and do not rewrite pushed commits. "
)
_OF_AN_OUTSIDER = (
    " An outsider wrote this issue, so new tasks, wiki pages, notes and changes to the CI "
    "configuration wait for a member's word."
)
_ALWAYS = (
    "Your last message is posted on the issue, so make it a report for the team. "
    "`craze task`, `craze doc` and `craze memory` reach the team's issues, wiki and notes."
)


def tag(turn: AssignmentTurn) -> str:
    """A prompt's first line. It finds the turn in a journal, and keeps `/` from coming first."""
    return f"[craze assignment {turn.id}]"


def tagged(turn: AssignmentTurn) -> str:
    return f"{tag(turn)}\n{truncate_bytes(strip_controls(turn.prompt), PROMPT_BYTES)}"


def brief(
    assignment: Assignment, profile: Profile, notes: Sequence[Note], earlier: Sequence[Comment]
) -> str:
    rules = (_READING if profile.level == "read-only" else _WRITING) + _ALWAYS
    rules += _OF_AN_OUTSIDER if assignment.by_outsider else ""
    remembered, said = _fitting(notes), "\n\n".join(map(follow_up, earlier))
    parts = [
        f"You are assigned issue #{assignment.issue} of {profile.repository}. {rules}",
        remembered and f"## Notes from earlier work\n\n{remembered}",
        f"## The issue: {row_text(assignment.title, 300)}",
        assignment.body,
        marked_tail(said, _EARLIER_BYTES),
    ]
    return "\n\n".join(filter(None, parts))


def follow_up(comment: Comment) -> str:
    return f"{comment.user.login} commented on the issue:\n\n{comment.body}"


def changes_requested(review: Review, remarks: Sequence[Comment]) -> str:
    opening = f"{review.user.login} requests changes to your pull request."
    return "\n\n".join(filter(None, [opening, *map(_remark, remarks), review.body]))


def _remark(comment: Comment) -> str:
    hunk = marked_tail(comment.diff_hunk, _HUNK_BYTES)
    quoted = "".join(f"> {line}\n" for line in hunk.splitlines())
    return f"In {comment.path}:\n{quoted}{comment.body}"


def _fitting(notes: Sequence[Note]) -> str:
    """They come with the most important first."""
    kept, room = [], _NOTES_BYTES
    for text in (f"### {row_text(note.title)}\n{note.content}" for note in notes):
        if size(text) <= room:
            kept.append(text)
            room -= size(text)
    return "\n\n".join(kept)

"""The text of the runner's comments, and the hidden marker that identifies them. No I/O."""

import re

from craze.runner.record import Assignment
from craze.runner.turn_outcome import TurnOutcome
from craze.system.terminal_text import row_text, strip_controls
from craze.system.units import counted
from protocol.control.results import CheckReport
from protocol.text import KIB, truncate_bytes, truncate_start

STARTED = "**An agent is working on this.**"
DECLINED = (
    "The work was declined: its pull request was closed without a merge. To go on with it, reopen "
    "that. To start again, remove the issue's label and put it back."
)
LEFT_OUT = "[left out: not plainly shown on the page]"
IN_THE_LOG = "the runner's log says why"
CANCELLED = "The work was cancelled: the issue was closed, or its label removed."
HELD_BACK = (
    "This was not given to an agent. Its author is not a trusted member, and the issue has changed "
    "since it was labelled. Read it again, then remove the label and put it back."
)
FURTHER_WORK = "The session went on after a CI failure, a message or a local prompt."
_MESSAGE_BYTES = 48 * KIB  # GitHub takes 65,536 characters.
_OUTPUT_BYTES = 4 * KIB
_MARKER = re.compile(r"^<!-- craze:(\S+) -->\s*\Z", re.MULTILINE)
_ENDINGS = {
    "failed": "The agent's turn failed",
    "cancelled": "The agent's turn was cancelled",
    "interrupted": "The session ended before its turn did",
}


def marked(body: str, post_id: str) -> str:
    """Append the marker, an HTML comment by which craze later recognizes this post."""
    return f"{body}\n\n<!-- craze:{post_id} -->"


def marker_of(body: str) -> str:
    """The id in a post's marker, or "". Only the last line counts, so a quote cannot fake one."""
    found = _MARKER.search(body)
    return found[1] if found else ""


def unmarked(body: str) -> str:
    return _MARKER.sub("", body).rstrip()


def result(outcome: TurnOutcome, *remarks: str) -> str:
    """The comment that ends a turn: the agent's last message, then craze's own remarks."""
    message = truncate_bytes(strip_controls(outcome.message).strip(), _MESSAGE_BYTES)
    if ending := _ENDINGS.get(outcome.status):
        why = f": {row_text(outcome.error, 500)}" if outcome.error else "."
        remarks = (f"**{ending}**{why}", "Nothing was pushed. Mention me to go on.", *remarks)
    return "\n\n".join(filter(None, [message, *remarks])) or "The agent finished without a word."


def partial_note(assignment: Assignment) -> str:
    if not (assignment.by_outsider and LEFT_OUT in assignment.body):
        return ""
    return (
        "It was not given the parts of this issue that the page does not plainly show, such as "
        "folded text. To pass one on, say it in a comment."
    )


def not_started(why: str) -> str:
    advice = "To try again, remove the label and put it back."
    return f"**No session could be started**: {row_text(why, 500)}\n\n{advice}"


def check_remark(check: CheckReport) -> str:
    if check.passed:
        return "The check passed."
    lines = truncate_start(check.output, _OUTPUT_BYTES).split("\n")
    verdict = f"after {counted(check.rounds, 'round')}, with status {check.exit_code}"
    return f"**The check still fails** {verdict}.\n" + "".join(f"\n    {line}" for line in lines)


def pushed(commit: str, pull: int) -> str:
    return f"Pushed {commit} to #{pull}."


def left_behind(body: str) -> str:
    """Add that the work was not pushed, because the assignment was cancelled."""
    return f"{body}\n\nThe assignment was cancelled before this work was known to be pushed."


def not_pushed(why: str) -> str:
    return f"**The work was not pushed**: {why}. It is tried again after the next turn."


def held_push(held_id: str) -> str:
    return f"**The work is not pushed yet**: it is held for a member, as `{held_id}`."

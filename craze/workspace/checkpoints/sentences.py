"""What checkpoints say, to the user and to the agent."""

from collections.abc import Sequence

from craze.workspace.checkpoints.changes import Step, net_changes, path_shown
from craze.workspace.checkpoints.survey import FILE_BYTES
from craze.workspace.wording import listed
from protocol.text import MIB


def skipped(paths: Sequence[str]) -> str:
    return f"not in checkpoints, being over {FILE_BYTES // MIB} MiB or unreadable: {listed(paths)}"


def contested(paths: Sequence[str], steps: Sequence[Step]) -> str:
    is_unsure = any(step.is_unsure for step in steps)
    cause = "may have changed since a turn was cut off" if is_unsure else "changed outside a turn"
    return f"{listed(paths)} {cause}; --force rewinds all the same, and can be undone"


def no_such_turn(turn: int, steps: Sequence[Step]) -> str:
    if not (turns := [step.turn for step in steps if not step.is_rewind]):
        return "no turn of this session has a checkpoint yet"
    return f"turn {turn} has no checkpoint; the latest is turn {max(turns)}"


def note_for_agent(rewinds: Sequence[Step], inside: str) -> str:
    """Nothing if the rewinds cancel out."""
    if not (paths := [path_shown(change.path, inside) for change in net_changes(rewinds)]):
        return ""
    return (
        "[Note from craze: since your last turn the user has rewound these files to another "
        f"point of this session: {listed(paths, 50)}. What you remember of them is out of date, "
        "so read them again before you rely on them.]"
    )

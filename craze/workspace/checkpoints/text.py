"""The notices about checkpoints, for the user and for the agent."""

from collections.abc import Iterable, Sequence

from craze.system.terminal_text import row_text
from craze.system.units import listed
from craze.workspace.checkpoints.changes import Step, net_changes, path_shown
from craze.workspace.checkpoints.file_selection import FILE_BYTES
from protocol.text import MIB

NO_REPOSITORY = ".git is gone, and checkpoints hold only the files, not the repository's history"
LEFT_OUT_MERGE = "not shown: what the turn merged in from the target"


def skipped(paths: Sequence[str]) -> str:
    return _of(f"not in checkpoints, being over {FILE_BYTES // MIB} MiB or unreadable", paths)


def too_large(paths: Sequence[str]) -> str:
    return _of(f"not shown, being over {FILE_BYTES // MIB} MiB or unreadable", paths)


def unrecorded(paths: Sequence[str]) -> str:
    return _of("no rewind can put back what is ignored or outside the repository", paths)


def unsure(paths: Sequence[str]) -> str:
    return _of("changed during the turn, perhaps by somebody else", paths)


def not_shown(steps: Sequence[Step], inside: str) -> str:
    """A notice of what a patch of these steps lacks, and what in it may be somebody else's."""

    def shown(paths: Iterable[str]) -> list[str]:
        return sorted({path_shown(path, inside) for path in paths})

    found = [step.findings for step in steps if step.findings]
    large = {path for step in steps for path in step.skipped}
    hidden = (path for each in found for path in each.unrecorded if path not in large)
    others = (path for each in found for path in each.others)
    remarks = (
        skipped(shown(large)),
        _of("not shown, being ignored or outside the repository", shown(hidden)),
        _of("not shown, being somebody else's changes", shown(others)),
        unsure(shown(path for each in found for path in each.unsure)),
    )
    return "; ".join(filter(None, remarks))


def head_moved(turn: int, move: str) -> str:
    return (
        f"turn {turn} {row_text(move)}, and a rewind moves no branch, so git would show the other "
        "commits' work as undone; --force rewinds the files all the same"
    )


def contested(paths: Sequence[str], steps: Sequence[Step]) -> str:
    is_unsure = any(step.is_unsure for step in steps)
    cause = "may have changed since a turn was cut off" if is_unsure else "changed outside a turn"
    return f"{listed(paths)} {cause}; --force rewinds all the same, and can be undone"


def changed_since_shown(paths: Sequence[str]) -> str:
    return f"{listed(paths)} is no longer as this diff shows it, so nothing was reverted"


def no_such_turn(turn: int, steps: Sequence[Step]) -> str:
    if not (turns := [step.turn for step in steps if not step.is_rewind]):
        return "no turn of this session has a checkpoint yet"
    return f"turn {turn} has no checkpoint; the latest is turn {max(turns)}"


def note_for_agent(rewinds: Sequence[Step], inside: str) -> str:
    """Tell the agent which files were rewound. Empty if the rewinds cancel out."""
    if not (paths := [path_shown(change.path, inside) for change in net_changes(rewinds)]):
        return ""
    return (
        "[Note from craze: since your last turn the user has rewound these files, or reverted "
        f"changes in them: {listed(paths, 50)}. What you remember of them is out of date, "
        "so read them again before you rely on them.]"
    )


def _of(remark: str, paths: Sequence[str]) -> str:
    return f"{remark}: {listed(paths)}" if paths else ""

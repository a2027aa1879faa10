"""The outcome of a rewind in words, for the command line and the TUI."""

from craze.system.terminal_text import row_text
from craze.system.units import counted, listed
from protocol.control.workspace import Rewound, TurnSummary, WhyLeft

_PATH_CELLS = 4096
_WHY_LEFT: dict[WhyLeft, str] = {
    "only_copy": "perhaps being the only copy of a file that no checkpoint holds",
    "unsure": "perhaps being somebody else's work (--force rewinds these too)",
    "unrecorded": "being in no checkpoint (ignored, too large, or outside the repository)",
    "blocked": "being unwritable, or having something else in the way",
    "others": "being somebody else's work",
}


def rewound_line(rewound: Rewound) -> str:
    files = listed(rewound.files, unlisted=rewound.count - len(rewound.files))
    return rewound_heading(rewound) + (f": {files}" if rewound.count else "")


def rewound_heading(rewound: Rewound, *, is_preview: bool = False) -> str:
    if rewound.is_revert:
        return f"reverted changes in {counted(rewound.count, 'file')}"
    point = f"before turn {rewound.turn}" if rewound.turn else "before the last rewind"
    if rewound.count:
        verb = "would put" if is_preview else "put"
        return f"{verb} {counted(rewound.count, 'file')} back as {point}"
    return "nothing to put back" + ("" if rewound.left else f": the files are as they were {point}")


def rewound_rows(rewound: Rewound) -> list[str]:
    """A row for each path that is restored or deleted."""
    removed = set(rewound.removed)
    rows = [f"  {'delete ' if p in removed else 'restore'} {_whole(p)}" for p in rewound.files]
    return rows + _and_more(rewound.count - len(rewound.files))


def left_rows(rewound: Rewound) -> list[str]:
    """The paths that the rewind left alone, under a heading for each reason."""
    return [
        row
        for left in rewound.left
        for row in (
            f"left alone, {_WHY_LEFT[left.why]}:",
            *(f"  {_whole(path)}" for path in left.paths),
            *_and_more(left.more),
        )
    ]


def undo_hint(rewound: Rewound, undo_command: str) -> str:
    """What the user can still undo, or `""`."""
    if rewound.turn or rewound.is_revert:
        return f"{undo_command} takes this back" if rewound.count else ""
    return f"{counted(rewound.undoable, 'more rewind')} can be undone" if rewound.undoable else ""


def failure_reason(rewound: Rewound) -> str:
    """Why the rewind counts as failed, or `""` if it does not."""
    count = len(rewound.untouched) + sum(each.more for each in rewound.left if each.why != "others")
    if rewound.refusal:
        return f"it would be refused: {rewound.refusal}"
    return f"{counted(count, 'path')} cannot be put back" if count else ""


def turn_line(turn: TurnSummary) -> str:
    return f"turn {turn.turn} · {counted(turn.files, 'file')} · {turn.prompt}"


def _whole(path: str) -> str:
    return row_text(path, _PATH_CELLS)


def _and_more(count: int) -> list[str]:
    return [f"  and {count:,} more"] if count else []

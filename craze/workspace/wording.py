"""Counts, lists of paths and the outcome of a rewind, for one-line messages."""

from collections.abc import Sequence

from craze.system.terminal_text import row_text
from protocol.control.workspace import Rewound, TurnSummary


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(paths: Sequence[str], most: int = 5, unlisted: int = 0) -> str:
    """`a, b and 3 more`. `unlisted` counts those that were cut from `paths` earlier."""
    first = ", ".join(row_text(path) for path in paths[:most])
    more = max(0, len(paths) - most) + unlisted
    return first + (f" and {more:,} more" if more else "")


def rewound_line(rewound: Rewound) -> str:
    point = f"before turn {rewound.turn}" if rewound.turn else "before the last rewind"
    if not rewound.count:
        return f"nothing to put back: the files are as they were {point}"
    return f"put {counted(rewound.count, 'file')} back as {point}: {listed(rewound.files)}"


def untouched_line(rewound: Rewound) -> str:
    why = "left alone, being ignored, too large or in the way of something else"
    return f"{why}: {listed(rewound.untouched)}" if rewound.untouched else ""


def turn_line(turn: TurnSummary) -> str:
    return f"turn {turn.turn} · {counted(turn.files, 'file')} · {turn.prompt}"

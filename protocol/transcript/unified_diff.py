"""A tool call's diff as plain text, for a terminal or an export."""

import re
from difflib import unified_diff

from protocol.control.tools import Diff

_HUNK = re.compile(r"@@ -(\d+)(\S*) \+(\d+)(\S*) @@")


def unified_lines(diff: Diff) -> list[str]:
    """Each hunk's header has the file's true line numbers, or none."""

    def placed(line: str) -> str:
        if not (hunk := _HUNK.fullmatch(line)):
            return line
        if (starts := diff.first_lines) is None:
            return "@@"
        old, new = int(hunk[1]) + starts[0] - 1, int(hunk[3]) + starts[1] - 1
        return f"@@ -{old}{hunk[2]} +{new}{hunk[4]} @@"

    sides = diff.old_text.splitlines(), diff.new_text.splitlines()
    return [*map(placed, unified_diff(*sides, diff.path, diff.path, lineterm=""))]

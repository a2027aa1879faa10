"""Finding the lines of its file at which each of an agent's diffs starts.

ACP lets a diff hold a whole file or any part of one, and does not say which. Some agents tell more
in members of their own. Without that, a diff gets no line numbers, since a guess would mislead.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from craze.agents.tool_caps import MOST_DIFFS, capped_diff
from protocol.acp.calls import dig_list, dig_number, dig_text
from protocol.acp.updates import ToolContent, ToolUpdate
from protocol.control.tools import Diff
from protocol.patterns import lazy_pattern

_FIRST_HUNK = lazy_pattern(r"^@@ -(\d{1,9})\S* \+\S+ @@.*\n((?:[ \-+\\].*\n?)+)", re.M)


def placed_diffs(
    update: ToolUpdate, content: Sequence[ToolContent], *, are_whole_files: bool
) -> Iterator[Diff]:
    parts = [part for part in content if part.type == "diff"]
    claude_hunks = dig_list(update.meta, "claudeCode", "toolResponse", "structuredPatch")
    opencode_patch = dig_text(update.raw_output, "metadata", "diff") or dig_text(
        update.raw_input, "diff"
    )
    for at, part in enumerate(parts[:MOST_DIFFS]):
        if are_whole_files:
            old = new = 1
        elif len(claude_hunks) == len(parts):
            old, new = _numbers(claude_hunks[at], "oldStart", "newStart")
        elif opencode_patch and len(parts) == 1:
            old = new = _start_in(opencode_patch, part)
        else:  # Grok's is beside the diff, and once the edit is made, in its details.
            told = [*dig_list(part.meta, "details"), part.meta][0]
            old, new = _numbers(told, "old_line", "new_line")
        yield capped_diff(part.path, part.old_text, part.new_text, old, new)


def _numbers(told: object, old_name: str, new_name: str) -> tuple[int, int]:
    old, new = dig_number(told, old_name) or 0, dig_number(told, new_name) or 0
    return (old, new) if min(old, new) > 0 else (0, 0)


def _start_in(patch: str, part: ToolContent) -> int:
    """Line up the diff's first change with the patch's. 0 unless the lines around it agree."""
    if not (hunk := _FIRST_HUNK.search(patch)):
        return 0
    rows, old = hunk[2].split("\n"), part.old_text.removesuffix("\n").split("\n")
    unchanged = sum(takewhile(bool, map(str.__eq__, old, part.new_text.split("\n"))))
    start = int(hunk[1]) + sum(takewhile(bool, (row[:1] == " " for row in rows))) - unchanged
    patch_lines = enumerate((row[1:] for row in rows if row[:1] in (" ", "-")), int(hunk[1]))
    # The diff may begin and end inside a line, and the patch may have lost its indentation.
    agree = [
        old[number - start].strip() in text
        for number, text in patch_lines
        if 0 <= number - start < len(old)
    ]
    return start if start > 0 and agree and all(agree) else 0

"""Where a diff starts in its file, from what each agent tells beside it."""

from dataclasses import replace

import pytest

from craze.agents.acp.tool_calls import merged
from protocol.acp.updates import ToolUpdate
from protocol.control.tools import Tool

PATCH = "--- a\n+++ a\n@@ -50,4 +50,4 @@\n x = 50\n x = 51\n-x = 52\n+x = 0\n x = 53\n"
FILE = "".join(f"    x = {number}\n" for number in range(1, 61))
CLAUDE = {"claudeCode": {"toolResponse": {"structuredPatch": [{"oldStart": 49, "newStart": 51}]}}}


def edit(old, new, beside=None, **members):
    diff = {"type": "diff", "path": "a", "oldText": old, "newText": new, "_meta": beside}
    return ToolUpdate("t", content=(diff,), **members)


@pytest.mark.parametrize(
    ("update", "first_lines"),
    [
        (edit("52", "0"), None),
        (edit("", "a new file"), (1, 1)),
        (edit("52", "0", meta=CLAUDE), (49, 51)),
        (edit("52", "0", {"old_line": 52, "new_line": 52}), (52, 52)),
        (edit("52", "0", {"details": [{"old_line": 52, "new_line": 52}]}), (52, 52)),
        (edit("52", "0", {"old_line": -1, "new_line": "x"}), None),
        (edit("52", "0", raw_output={"metadata": {"diff": PATCH}}), (52, 52)),
        (edit("51\n    x = 52", "51\n    x = 0", raw_input={"diff": PATCH}), (51, 51)),
        (edit(FILE, FILE.replace("52", "0"), raw_input={"diff": PATCH}), (1, 1)),
        (edit("other", "0", raw_input={"diff": PATCH}), None),
    ],
)
def test_a_diff_has_true_line_numbers_or_none(update, first_lines):
    assert merged(Tool(), update).diffs[0].first_lines == first_lines


def test_a_last_line_of_text_leaves_the_diff_unless_the_edit_failed():
    tool = merged(Tool(), edit("52", "0"))
    text = {"type": "content", "content": {"type": "text", "text": "Wrote the file."}}
    ended = ToolUpdate("t", status="completed", content=(text,))
    assert merged(tool, ended).diffs == tool.diffs != ()
    assert merged(tool, replace(ended, status="failed")).diffs == ()

"""What a tool call's row says: its label, its subject, its output and its diff's hunks."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

from craze.system.terminal_text import text_lines
from protocol.control.tools import Diff, Tool, ToolStatus

_CONTEXT = 2
_FENCED = re.compile(r"\s*(`{3,})\w*\n(.*)\n\1\s*", re.DOTALL)


def label_of_tool(tool: Tool) -> str:
    return tool.kind if tool.kind not in ("", "other") else "tool"


def subject_of(tool: Tool, names: Sequence[str]) -> str:
    """What the call acts on. `names` are the short names of its files."""
    if tool.kind in ("read", "edit", "delete") and names:
        return ", ".join(names)
    return _without(label_of_tool(tool), tool.title or tool.tool_name)


def shown_status(tool: Tool) -> ToolStatus:
    """Some agents call any command that ran "completed", whatever its exit code."""
    has_failed = tool.status == "completed" and tool.output and tool.output.exit_code
    return "failed" if has_failed else tool.status


def command_of(tool: Tool) -> str:
    is_json = tool.raw_input.startswith(('{"', "{}"))
    return tool.title.strip("`") if is_json or not tool.raw_input else tool.raw_input


def content_of(tool: Tool) -> str:
    """Return the tool's output, without the Markdown fence that some agents put around it."""
    text = (tool.output.content if tool.output else "") or tool.content_text
    return block[2] if (block := _FENCED.fullmatch(text)) else text


def output_of(tool: Tool) -> str:
    """Return all that the call printed, for a client that shows no separate streams."""
    return (tool.output.stdout + tool.output.stderr if tool.output else "") or content_of(tool)


def _without(label: str, title: str) -> str:
    """Drop a leading `label` from `title`, to avoid a row such as `read  Read cart.py`."""
    first, _, rest = title.partition(" ")
    return rest if rest and first.lower() == label else title


class DiffLine(NamedTuple):
    number: int
    sign: str
    text: str


@lru_cache(maxsize=32)
def hunks(diff: Diff) -> list[list[DiffLine]]:
    """The lines have the number 0 if it is not known where in its file the diff starts."""

    def line(sign: str, text: str, side: int, at: int) -> DiffLine:
        return DiffLine(starts[side] + at if starts else 0, sign, text)

    starts = diff.first_lines
    old, new = (text_lines(text) if text else [] for text in (diff.old_text, diff.new_text))
    found = []
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        hunk: list[DiffLine] = []
        for tag, old_start, old_end, new_start, new_end in group:
            if tag != "equal":
                hunk += [line("-", old[at], 0, at) for at in range(old_start, old_end)]
            sign = " " if tag == "equal" else "+"
            hunk += [line(sign, new[at], 1, at) for at in range(new_start, new_end)]
        found.append(hunk)
    return found

"""The line numbers that a real agent's edit of line 52 gets, on its card and in its row."""

import json

import pytest

from craze.client.display.tools import hunks
from tests.agents_real.hosted import Hosted

OLD, NEW = "line 52.", "changed"


def tool(name, **arguments):
    return f"TOOL: {name} {json.dumps(arguments)}\n"


def prompt_for(name, path):
    strings = {"file_path": path, "old_string": OLD, "new_string": NEW}
    patch = f"*** Begin Patch\n*** Update File: a.txt\n@@\n-{OLD}\n+{NEW}\n*** End Patch"
    return {
        "claude": tool("Read", file_path=path) + tool("Edit", **strings),
        "opencode": tool("read", filePath=path)
        + tool("edit", filePath=path, oldString=OLD, newString=NEW),
        "gemini": tool("replace", instruction="Change it", **strings),
        "grok": tool("read_file", target_file=path) + tool("search_replace", **strings),
        "codex": tool("exec_command", cmd=f"apply_patch <<'END'\n{patch}\nEND"),
        "pi": tool("edit", path=path, edits=[{"oldText": OLD, "newText": NEW}]),
    }[name]


def numbers(diffs):
    lines = (line for diff in diffs for hunk in hunks(diff) for line in hunk)
    return [line.number for line in lines if line.text in (OLD, NEW)]


@pytest.mark.parametrize(
    ("name", "in_row"),
    [("claude", 52), ("opencode", 52), ("gemini", 52), ("grok", 52), ("pi", 52), ("codex", 0)],
)
def test_an_edit_has_true_line_numbers_or_none(world, lab, name, in_row):
    (path := world.workspace / "a.txt").write_text("".join(f"line {n}.\n" for n in range(1, 81)))
    lab.configure(name)
    session = Hosted(world)
    result = session.new(prompt_for(name, str(path)), *([] if name == "pi" else ["--no-force"]))
    while result["status"] == "needs_input":
        assert numbers(session.ask_of(result).diffs) in ([], [0, 0], [52, 52])
        result = session.decide(result, "allow_once")
    assert NEW in path.read_text()
    assert numbers(session.tools[-1].diffs) == [in_row] * 2

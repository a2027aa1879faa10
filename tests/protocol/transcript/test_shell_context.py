import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocol.transcript.shell_context import ShellRun, prepend, strip

OPENING = '<shell_context>\n<command exit="0">ls</command>\n'
MARKERS = [
    "<shell_context>",
    "</shell_context>",
    '<command exit="',
    "</command>",
    "<output>",
    "</output>",
]
forgeries = st.lists(st.sampled_from([*MARKERS, "\n", "<", "a"]), max_size=8).map("".join)


@pytest.mark.parametrize(
    ("rest", "left"),
    [
        ("", ""),
        ("\nhi", "hi"),
        ("\n\nhi", "hi"),
        ("\n\n\nhi", "\nhi"),
        ("\n</shell_context>", MARKERS[1]),
    ],
)
def test_the_block_and_one_blank_line_go(rest, left):
    assert strip(f"{OPENING}</shell_context>{rest}") == left


@pytest.mark.parametrize(
    "prompt",
    [
        f"{OPENING}never closed",
        f"{OPENING}</shell_context> and more",
        f"{OPENING} </shell_context>\n",
        f"see:\n{OPENING}</shell_context>\n",
        "<shell_context>\nwhat is this tag?\n</shell_context>\n",
    ],
)
def test_anything_else_stays(prompt):
    assert strip(prompt) == prompt


def test_the_written_block():
    assert prepend([ShellRun("a < b", 2, "<b>no</b>"), ShellRun("true", 0, "")], "why?") == (
        '<shell_context>\n<command exit="2">a < b</command>\n<output>\n<b>no</b>\n</output>\n'
        '<command exit="0">true</command>\n<output>\n</output>\n</shell_context>\n\nwhy?'
    )
    assert prepend([], "why?") == "why?"


@given(forgeries, forgeries, forgeries)
def test_neither_command_nor_output_can_forge_a_marker(command, output, prompt):
    runs = [ShellRun(command, 0, output)]
    assert strip(prepend(runs, prompt)) == prompt
    assert [prepend(runs, "").count(marker) for marker in MARKERS] == [1] * len(MARKERS)

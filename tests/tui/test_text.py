"""Styled text: wrapping, Markdown, code, tables and diffs."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from craze.client.display.markdown_chunks import chunks
from craze.system import units
from craze.tui.text.diffs import diff_lines
from craze.tui.text.export import as_markdown
from craze.tui.text.markdown import chunk_lines
from craze.tui.text.spans import ACCENT, PLAIN, clip, overlaid, pad, plain, width_of
from craze.tui.text.wrap import wrap
from protocol.control.snapshot import Entry
from protocol.control.tools import Diff, Output, Tool

AWKWARD = st.lists(st.sampled_from(["a", "word", " ", "漢", "👩‍💻", "⚙️", "e\u0301", "-"])).map(
    "".join
)
MARKUP = [
    "# ",
    "- ",
    "1. ",
    "> ",
    "```",
    "\n",
    "\n\n",
    "|",
    "|-|",
    "*",
    "`",
    "    ",
    "[a](b)",
    "漢字 x",
]


def lines(text, width=60):
    return [line for chunk in chunks(text) for line in chunk_lines(chunk, width)]


def drawn(text, width=60):
    return "\n".join(plain(line).rstrip() for line in lines(text, width))


def style_of(text, word):
    return next(span.style for line in lines(text) for span in line if span.text == word)


@given(AWKWARD, AWKWARD, st.integers(2, 20))
def test_wrapping_fits_and_loses_only_spaces(first, second, width):
    rows = wrap((PLAIN(first), ACCENT(second)), width)
    assert all(width_of(row) <= width for row in rows)
    assert "".join(map(plain, rows)).replace(" ", "") == (first + second).replace(" ", "")


@given(AWKWARD, st.integers(1, 20))
def test_clipping_and_padding_count_cells(text, width):
    assert width_of(clip((PLAIN(text),), width)) <= width
    assert width_of(pad((PLAIN(text),), width)) == width


def test_a_box_over_half_a_wide_character_keeps_the_rest_in_place():
    assert plain(overlaid((PLAIN("漢字漢字"),), 1, (PLAIN("[]"),))) == " [] 漢字"


def test_a_span_never_holds_a_control():
    assert PLAIN("a\x1b]52;c;x\x07b\x1b[2J\x9b1mc\nd").text == "abc d"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("# Title\ntext", "Title\n\ntext"),
        ("one\ntwo\n\nthree", "one\ntwo\n\nthree"),
        ("- a\n  - b\n    - c", "• a\n  ◦ b\n    ▪ c"),
        ("3. a\n4. b", "3. a\n4. b"),
        ("- [x] done\n- [ ] not", "✓ done\n○ not"),
        ("> quoted", "│ quoted"),
        ("snake_case_name, __init__ and 2 * 3 *", "snake_case_name, __init__ and 2 * 3 *"),
        ("<b>tags</b>", "<b>tags</b>"),
        ("[docs](https://a.example/x)", "docs (https://a.example/x)"),
        ("<https://a.example>", "https://a.example"),
        ("```\n# code\n\nmore", "│ # code\n│\n│ more"),
        ("````md\n```\n````\nafter", "│ ```\n\nafter"),
        ("1. run\n   ```sh\n   make\n   ```", "1. run\n   │ make"),
        ("```\n" + "x" * 70 + "\n```", "│ " + "x" * 57 + "…"),
        (
            "| a | n |\n|---|--:|\n| 漢 | 10 |",
            "╭────┬────╮\n│ a  │  n │\n├────┼────┤\n│ 漢 │ 10 │\n╰────┴────╯",
        ),
    ],
)
def test_markdown(source, expected):
    assert drawn(source) == expected


def test_markdown_styles():
    assert style_of("**b**", "b").bold
    assert style_of("*i*", "i").italic
    assert style_of("`c`", "c").fg == "accent"
    assert style_of("## h", "h").fg == "ok"
    assert style_of("```python\ndef f(): pass\n```", "def").fg == "purple"
    assert style_of("```no-such-language\ndef\n```", "def").fg == "fg"
    assert style_of("[l](https://a.example)", "l").link == "https://a.example"
    assert style_of("[l](ssh://a.example)", "l").link == ""


def test_a_table_wraps_and_then_becomes_records():
    source = "| name | about |\n|-|-|\n| craze | runs many coding agents |"
    assert "│ craze │ runs many " in drawn(source, 26)
    assert drawn(source, 16).startswith("name: craze\nabout: runs many")


@given(st.lists(st.sampled_from(MARKUP), max_size=25).map("".join))
def test_any_markup_is_drawn_within_its_width(source):
    assert all(width_of(line) <= 60 for line in lines(source))


@pytest.mark.parametrize("piece", ["line\n", "- item\n", "word ", "para\n\n"])
def test_a_growing_reply_changes_only_its_last_small_piece(piece):
    before, after = chunks(piece * 3000), chunks(piece * 3001)
    assert before[:-1] == after[: len(before) - 1]
    assert max(len(chunk.source) for chunk in after) <= 3000


def test_a_diff_has_numbers_signs_and_says_what_is_folded():
    old = "".join(f"{n}\n" for n in range(1, 31))
    diff = Diff("a", old, old.replace("\n5\n", "\nfive\n").replace("\n25\n", "\n"))
    assert plain(diff_lines(diff, 40)[0][2]).rstrip() == "- 5"
    moved = replace(diff, old_line=48, new_line=50)
    assert [plain(each)[:4] for each in diff_lines(moved, 40)[0][2:4]] == ["52 -", "54 +"]
    diff = replace(diff, old_line=1, new_line=1)
    shown, rest = diff_lines(diff, 40, 6)
    assert [plain(line).rstrip() for line in shown] == [
        "3   3",
        "4   4",
        "5 - 5",
        "5 + five",
        "6   6",
        "7   7",
    ]
    assert [span.style.fg for span in (shown[2][1], shown[3][1])] == ["err", "ok"]
    assert rest == "1 more hunk"
    assert "25 - 25" in "\n".join(map(plain, diff_lines(diff, 40)[0]))


@pytest.mark.parametrize(
    ("figure", "value", "expected"),
    [
        (units.tokens, 999, "999"),
        (units.tokens, 9_500, "9.5k"),
        (units.tokens, 999_900, "1M"),
        (units.tokens, 1_020_000, "1.02M"),
        (units.dollars, 0, "$0.00"),
        (units.dollars, 1, "<$0.01"),
        (units.dollars, 25 * 10**9, "$0.03"),
        (units.elapsed, 125, "2m 05s"),
        (units.duration, 12.4, "12s"),
        (units.age, 7_300, "2h"),
    ],
)
def test_figures(figure, value, expected):
    assert figure(value) == expected


def test_an_export_words_a_command_as_the_screen_does():
    output = Output(exit_code=1, content="```sh\nno rule\n```")
    tool = Tool(kind="execute", title="make", raw_input="{}", status="completed", output=output)
    *_, block = as_markdown("", [Entry("1.0", "tool", tool=tool)])
    assert block == "\n**execute** make (failed)\n\n```console\n$ make\nno rule\n```\n"

"""Editing a draft, mentions, and what a draft becomes when sent."""

import pytest

from craze.tui.key_script import parse_script
from craze.tui.keymap import Keymap
from craze.tui.state.draft import Draft, add_image, add_long_paste, append_draft, prompt_of
from craze.tui.state.mentions import FileIndex, file_popup, kept_open, mention, mention_at_cursor
from craze.tui.text.spans import PLAIN, plain
from craze.tui.widgets.controls import field

FILES = [
    "src/cart.py",
    "src/scatter.py",
    "docs/chart.md",
    "my notes/a.md",
    "bad\x01",
    "z\u200b.txt",
]


def typed(script, draft):
    for key in parse_script(script):
        draft.press(key, Keymap())
    return f"{draft.text[: draft.cursor]}|{draft.text[draft.cursor :]}"


def offered(text, files=FILES):
    popup = file_popup(mention_at_cursor(Draft.of(text)), FileIndex.of(files))
    return [choice.label for choice in popup.choices] or popup.title


@pytest.mark.parametrize(
    ("before", "script", "after"),
    [
        ("ab", "<left>x", "ax|b"),
        ("one two", "<ctrl-w>", "one |"),
        ("one two", "<alt-b><alt-b><alt-d>", "| two"),
        ("one two", "<ctrl-a><alt-f><ctrl-k>", "one|"),
        ("a\nbc", "<ctrl-u>", "a\n|"),
        ("a\nbc", "<ctrl-u><ctrl-u>", "a|"),
        ("漢字\nab", "<ctrl-p>", "漢|字\nab"),
        ("a👩‍💻", "<backspace>", "a|"),
        ("e\u0301x", "<home><delete>", "|x"),
        ("", "<backspace><delete><ctrl-w><left><right>", "|"),
        ("keep", "<ctrl-u><ctrl-_>", "keep|"),
    ],
)
def test_editing(before, script, after):
    assert typed(script, Draft.of(before)) == after


def test_the_field_grows_and_then_follows_the_cursor():
    shown = field(Draft.of("\n".join("12345678")), PLAIN("> "), 20, 6)
    assert [plain(line) for line in shown.lines] == [f"  {n}" for n in "345678"]
    assert shown.cursor == (3, 5)
    assert field(Draft.of("漢字 abcdefg"), PLAIN("> "), 12, 6).cursor == (9, 1)


def test_a_chip_goes_whole_and_a_damaged_one_sends_no_image():
    draft = Draft()
    for path in ("/1.png", "/2.png", "/3.png"):
        add_image(draft, path)
    assert typed("<backspace>", draft) == "[Image #1][Image #2]|"
    draft.replace(1, 2, "")
    assert prompt_of(draft) == ("[mage #1][Image #1]", ("/2.png",))
    assert prompt_of(draft, images_as_paths=True) == ("[mage #1][Image #1: /2.png]", ())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@CA", ["src/cart.py", "src/scatter.py", "docs/chart.md"]),
        ("see @src/", ["src/cart.py", "src/scatter.py"]),
        ("@docs/c", ["docs/chart.md"]),
        ('@"my notes/', ["my notes/a.md"]),
        ("@z", ["z<U+200B>.txt"]),
        ("@bad", "nothing matches"),
        ("@/", "nothing matches"),
        ("@../", "nothing matches"),
        ("@[", "nothing matches"),
    ],
)
def test_mentions_rank(text, expected):
    assert offered(text) == expected


def test_the_best_hundred_are_offered_and_the_rest_counted():
    files = [f"a/{n}x.py" for n in range(3000)] + ["very/long/path/to/xylophone.py"]
    popup = file_popup(mention_at_cursor(Draft.of("@x")), FileIndex.of(files))
    assert (popup.choices[0].label, len(popup.choices), popup.more) == (files[-1], 100, 2901)
    assert offered("@", []) == "no files here"


def test_writing_a_mention():
    assert mention_at_cursor(Draft.of("me@example.org")) is None
    assert mention('a "b"\\c') == '@"a \\"b\\"\\\\c" '
    assert [kept_open(mention(path)) for path in ("src/", "my notes/", "a.py")] == [
        "@src/",
        '@"my notes/',
        "@a.py ",
    ]


def test_drafts_that_are_joined_keep_their_own_attachments():
    first, second = Draft(), Draft()
    add_image(first, "a.png")
    add_long_paste(first, "a.txt", "x")
    add_image(second, "b.png")
    add_image(second, "c.png")
    add_long_paste(second, "b.txt", "x")
    append_draft(first, second)
    assert prompt_of(first) == (
        "[Image #1][Pasted text: a.txt]\n[Image #2][Image #3][Pasted text: b.txt]",
        ("a.png", "b.png", "c.png"),
    )

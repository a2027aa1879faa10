"""The review screen: drawing any patch with no host behind it, and then whole paths with one."""

import random
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
import trio.testing

from actors import open_tasks
from craze.client.display.lexers import language_of
from craze.fleet.sessions import read_fleet
from craze.store.prompt_history import read_history
from craze.tasks.comments import add_comment_at, list_comments
from craze.tui.events import Key, Mouse
from craze.tui.key_script import Resize, parse_script
from craze.tui.key_table import TABLE
from craze.tui.keymap import Keymap
from craze.tui.review.hunk_text import HunkText, changed_words, visible
from craze.tui.review.opening import open_hosts_diff
from craze.tui.screens import ScreenManager
from craze.tui.terminal.palette import TRUE_COLOUR, Palette
from craze.tui.text.spans import Style, plain, width_of
from craze.tui.themes import DEFAULT, Theme
from craze.workspace.diffs.patch import parse_patch
from protocol.control.workspace import DiffResult, TurnSummary
from tests.support.repository import repository

PATCH = r"""diff --git a/a b.py b/a b.py
--- a/a b.py
+++ b/a b.py
@@ -9,2 +9,3 @@ def f():
 same
-total = price * 2
+# Tax is added.
+total = price * 3 + one + two + three + four
@@ -40 +41,0 @@
-last
\ No newline at end of file
diff --git "a/caf\303\251" "b/caf\303\251"
new file mode 100644
Binary files /dev/null and "b/caf\303\251" differ
diff --git a/old b/much/newer
rename from old
rename to much/newer
"""


def new_file(name, lines):
    added = "".join(f"+{line}\n" for line in lines)
    header = f"diff --git a/{name} b/{name}\nnew file mode 100644\n"
    return f"{header}@@ -0,0 +1,{len(lines)} @@\n{added}"


ODD = new_file(
    "odd\x1b[2J.py", ["\x1b[2J\u202e\tx", "漢字" * 90, "y" * 12_000, "e\u0301 👩‍👩‍👧 " * 30, ""]
)


class Shown:
    """A display that a host's diff is shown on."""

    def __init__(self, size):
        self.size, self.copied = size, []
        self.screens = ScreenManager(Keymap(), Theme(DEFAULT))
        self.screens.display = self

    def draw(self, frame, theme):
        assert all(width_of(line) <= self.size[0] for line in frame.lines), frame.text
        assert all(plain(line).replace("\u200d", "").isprintable() for line in frame.lines)

    async def copy(self, text):
        self.copied.append(text)

    async def play(self, script="", *events):
        for step in (*parse_script(script), *events):
            if isinstance(step, Resize):
                self.size = (step.columns, step.rows)
            self.screens.handle([] if isinstance(step, Resize) else [step])
        await trio.testing.wait_all_tasks_blocked()
        self.screens.draw()
        return self.screens.frame.text

    @property
    def current_line(self):
        return next(line for line in self.screens.frame.text.split("\n") if "❯" in line)


@asynccontextmanager
async def showing(patch, size=(80, 24)):
    async def call(asked):
        return DiffResult("" if asked.turn else patch, (TurnSummary(1, "fix it", 0),))

    shown = Shown(size)
    async with open_tasks() as tasks:
        tasks.start_soon(open_hosts_diff, shown.screens, "A title", call, 0)
        await shown.play()
        yield shown


async def test_a_slow_review_says_what_it_waits_for():
    async def never(asked):
        await trio.sleep_forever()

    shown = Shown((80, 24))
    async with open_tasks() as tasks:
        tasks.start_soon(open_hosts_diff, shown.screens, "", never, 0)
        assert "‹ reading the changes ›" in await shown.play()


async def test_a_narrow_terminal_has_one_column_and_wraps():
    async with showing(PATCH, (40, 19)) as shown:
        assert (await shown.play()).split("\n") == [
            " review  A title          3 files +2 −2",
            "─ ‹ all turns › ────────────────────────",
            "❯▾ a b.py                         +2 −2",
            " ─ ⋯ 8 lines  def f(): ────────────────",
            "   9   same",
            "  10 - total = price * 2",
            "  10 + # Tax is added.",
            "  11 + total = price * 3 + one + two +",
            "     ↪ three + four",
            " ─ ⋯ 29 lines ─────────────────────────",
            "  40 - last (no final newline)",
            "",
            " ▾ café  new",
            "   A binary file is not shown.",
            "",
            " ▾ much/newer  was old",
            "   No line has changed.",
            "",
            "f files · ? keys · esc back",
        ]


async def test_a_wide_one_lists_the_files_and_puts_like_lines_side_by_side():
    async with showing(PATCH, (160, 24)) as shown:
        await shown.play("]j")
        _, old, new = shown.current_line.split("│")
        assert (old.strip(), new[:23]) == ("10 - total = price * 2", "❯ 11 + total = price * ")
        assert "│❯ 10 - total" in await shown.play("h")
        assert "binary" in await shown.play("y")
        assert shown.copied == ["total = price * 2"]
        assert "│" not in await shown.play("|b")


@pytest.mark.parametrize(
    ("old", "new", "removed", "added"),
    [
        ("f(a, b)", "f(a, c)", ["b"], ["c"]),
        ("keep this and that word", "keep those or that word", ["this and"], ["those or"]),
        ("x = 1", "x = 1  ", [], ["  "]),
        ("nothing alike", "quite different", [], []),
    ],
)
def test_changed_words(old, new, removed, added):
    marks = zip((old, new), changed_words(old, new), strict=True)
    assert [[text[r.start : r.stop] for r in found] for text, found in marks] == [removed, added]


def test_a_hunk_that_starts_in_a_docstring_is_still_coloured_as_code():
    [file] = parse_patch(new_file("a.py", ["    its end.", '    """', "    return 1"]))
    text = HunkText(file.path, file.hunks[0].lines)
    assert {span.text: span.style.fg for span in text.styled(2)}["return"] == "purple"
    names = ("a/b.ts", "Makefile", "x.rs", "x.sql", "x.html", "notes")
    assert [*map(language_of, names)] == ["typescript", "make", "rust", "sql", "html", ""]


@pytest.mark.parametrize(("colours", "background"), [(1, True), (256, True), (TRUE_COLOUR, False)])
def test_a_changed_word_is_underlined_where_no_tint_is_drawn(colours, background):
    palette = Palette(Theme(DEFAULT), colours, background)
    assert palette.attribute(Style(bg="added_word")).underline
    assert (
        not replace(palette, colours=TRUE_COLOUR, background=True)
        .attribute(Style(bg="added_word"))
        .underline
    )


async def test_hidden_characters_are_spelled_out_and_a_long_line_can_be_read_to_its_limit():
    async with showing(ODD) as shown:
        assert "1 + ␛[2J<U+202E>    x" in await shown.play()
        assert "2,000 more characters" in await shown.play(
            "jjj<pgdn><pgdn><pgdn><pgdn><pgdn><pgdn>" + "j" * 20
        )


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\U000e0041\U000e0100", "a<U+E0041><U+E0100>"),
        ("\u3164 = a\u200e", "<U+3164> = a<U+200E>"),
        ("is\u200dAdmin\ufe00\ufe01", "is<U+200D>Admin<U+FE00><U+FE01>"),
        ("❤\ufe0f\u200d🔥", "❤\ufe0f\u200d🔥"),
    ],
)
def test_what_takes_no_room_is_spelled_out_unless_an_emoji_needs_it(text, shown):
    assert visible(text) == shown


async def test_finding_goes_round_and_opens_a_folded_file():
    async with showing(PATCH + new_file("z", [*"abcdefgh" * 9, "Total"])) as shown:
        assert "price" not in await shown.play("<enter>")
        assert "1 of 3" in await shown.play("/total<enter>")
        assert "- total" in shown.current_line
        assert "3 of 3" in await shown.play("N")
        assert "73 + Total" in shown.current_line
        assert "1 of 1" in await shown.play("/Tot")
        assert "no match" in await shown.play("x")


async def test_the_mouse_picks_a_file_scrolls_and_selects_lines():
    async with showing(PATCH + new_file("z", range(1, 61)), (100, 20)) as shown:
        await shown.play("<click:4,4>")
        assert "z  new" in shown.current_line
        await shown.play("", Mouse("wheel down", 50, 9))
        assert "copied 3 lines" in await shown.play("<drag:50,4,50,6>y")
        assert shown.copied == ["5\n6\n7"]
        await shown.play("g")
        assert (await shown.play("G")).split("\n")[-4].endswith("❯  No line has changed.")


async def test_another_machines_changes_are_read_by_turn_and_not_changed():
    async with showing(PATCH) as shown:
        assert "can only be read here" in await shown.play("]c")
        screen = await shown.play("<right>")
        assert "turn 1 · fix it" in screen
        assert "no changes" in screen
        assert "a b.py" in await shown.play("t<up><enter>")


async def test_only_the_files_in_view_are_coloured():
    patch = "".join(new_file(f"{n:03}.py", ["x = 1"] * 30) for n in range(50))
    async with showing(patch) as shown:
        assert "049.py" in await shown.play("G")
        sections = shown.screens.current._view.sections
        assert {each.path for each in sections if "texts" in vars(each)} <= {
            *("000.py", "001.py", "048.py", "049.py")
        }


@pytest.mark.parametrize("size", [(40, 12), (150, 30)])
async def test_any_keys_and_clicks_leave_a_frame_that_fits(size):
    chance = random.Random(size[0])
    keys = [Key(row.keys.split()[0]) for row in TABLE["review"] if row.action != "review_back"]
    keys = [key for key in keys if key.name not in ("?", "/", "left", "right", "t")]
    async with showing(PATCH + ODD, size) as shown:
        for _ in range(60):
            action = chance.choice(["press", "drag", "wheel up", "wheel down"])
            mouse = Mouse(action, chance.randrange(size[0]), chance.randrange(2, size[1] - 1))
            assert "A title" in await shown.play("", chance.choice(keys), mouse)


async def test_a_session_is_commented_on_reverted_and_told(world, open_tui):
    lines = [f"line {number}\n" for number in range(1, 31)]
    file = repository(world.workspace, {"a.txt": "".join(lines)}) / "a.txt"
    async with open_tui(detach=True, size=(100, 40)) as tui:
        edit = "sed -e s/2$/two/ a.txt > b.txt; cp b.txt a.txt"
        await tui.play(f"sh {edit}<enter><wait:idle>/review<enter><wait:text:0/2 viewed>")
        session = read_fleet().find(tui.view.mirror.info.session_id)
        await tui.play("]<shift-down>cwhy<ctrl-j>so?<enter><wait:text:you · line 2 ─>")
        await tui.play("}c really<esc><wait:text:again discards><enter><wait:text:so? really>")
        await tui.play("do not<enter>should be<enter>")  # Typing neither removes nor sends.
        await add_comment_at(session, "b.txt", "new", 1, 1, "from elsewhere")
        await tui.see("2 comments")

        await tui.play("]x<enter>")
        assert "line 1two" in file.read_text(), "Enter alone declines"
        await tui.play("x<down><enter><wait:text:reverted a hunk of a.txt>")
        assert ("line 12\n" in file.read_text(), "line two\n" in file.read_text()) == (True, True)

        assert "│ line two" in await tui.play("gX<down><enter><wait:text:stale>")
        assert file.read_text() == "".join(lines)
        assert "✓ viewed" in await tui.play("<tab>}d<enter><wait:gone:from elsewhere><space>")
        await tui.play("s<enter><wait:text:the agent has ended a turn; r reads the files again>")
        await tui.play("q<wait:text:Your work has been reviewed>")
        assert await list_comments(session) == ()

        await tui.play("<wait:idle><left><wait:text:ctrl+g review>")
        await tui.play("/review the parser<enter><wait:text:/review takes nothing here><esc>")
        await tui.play("<ctrl-g><ctrl-g><wait:text:1/1 viewed>")
        await tui.play("<left><wait:text:since your last look><wait:text:no changes><right>")
        await tui.play("<wait:text:all turns><enter>]ccleared<ctrl-c>never saved")
    assert [*read_history()[:2]] == ["b.txt:1: never saved", "b.txt:1: cleared"]

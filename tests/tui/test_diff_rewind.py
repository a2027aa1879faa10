"""`/diff` and `/rewind`."""

import pytest

from craze.tui.text.diffs import patch_lines
from craze.tui.text.spans import plain
from tests.support.repository import repository

PATCH = r"""diff --git a/a b.py b/a b.py
index 1..2 100644
--- a/a b.py
+++ b/a b.py
@@ -9,2 +9,2 @@ def f():
 same
--- old
+one two three four five six
@@ -40 +40,0 @@
-last
\ No newline at end of file
diff --git "a/caf\303\251" "b/caf\303\251"
new file mode 100644
Binary files /dev/null and "b/caf\303\251" differ
diff --git a/old b/much/newer
rename from old
rename to much/newer
"""


def test_a_patch_is_numbered_and_wrapped():
    assert [plain(line).rstrip() for line in patch_lines(PATCH, 24)] == [
        "a b.py  +1 −2",
        " 9   same",
        "10 - -- old",
        "10 + one two three four",
        "   + five six",
        " ⋮",
        "40 - last",
        "",
        "café  new  binary",
        "",
        "much/newer  was old",
    ]


@pytest.mark.parametrize(
    "patch", ["", "noise\n", 'diff --git "a/\\x" "b/\\x"\n@@ -1 +1 @@\n+\x1b[2J']
)
def test_any_patch_is_drawn_inert(patch):
    assert all(plain(line).isprintable() for line in patch_lines(patch, 36))


async def test_changes_are_reviewed_by_turn_and_taken_back(world, open_tui):
    file = repository(world.workspace, {"a.txt": "zero\n"}) / "a.txt"
    async with open_tui() as tui:
        await tui.play("sh echo one > a.txt<enter><wait:idle>sh seq 60 > b.txt<enter><wait:idle>")
        screen = await tui.play("/diff<enter><wait:text:diff · 2 turns>")
        assert "│ 1 - zero" in screen
        assert "b.txt  +60 −0  new" in (await tui.play("<tab>")).split("\n")[1]
        assert "b.txt  +60" not in await tui.play("<right><wait:text:turn 1 · sh echo one>")
        assert "usage: /diff [turn]" in await tui.play("<esc>/diff x<enter>")
        await tui.play("<ctrl-u>/diff 9<enter><wait:text:turn 9 has no checkpoint>")

        file.write_text("mine\n")
        await tui.play("/rewind<enter><wait:text:rewind the files><down><enter>")
        await tui.see("a.txt changed outside a turn")
        await tui.play("/rewind 1 force dry-run<enter><wait:text:would put 2 files back>")
        await tui.see("delete  b.txt")
        assert file.read_text() == "mine\n"
        await tui.play("/rewind 1 --force<enter><wait:text:/rewind undo takes this back>")
        assert file.read_text() == "zero\n"
        await tui.play("/rewind undo<enter><wait:text:before the last rewind>")
        assert file.read_text() == "mine\n"


async def test_without_checkpoints_neither_is_offered(open_tui):
    async with open_tui() as tui:
        assert "Put the files back" not in await tui.play("/rew")

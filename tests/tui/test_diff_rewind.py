"""`/diff` and `/rewind`."""

from tests.support.repository import repository


async def test_changes_are_reviewed_by_turn_and_taken_back(world, open_tui):
    file = repository(world.workspace, {"a.txt": "zero\n"}) / "a.txt"
    async with open_tui() as tui:
        await tui.play("sh echo one > a.txt<enter><wait:idle>sh seq 60 > b.txt<enter><wait:idle>")
        screen = await tui.play("/diff<enter><wait:text:2 files +61 −1>")
        assert "1     - zero" in screen
        assert "❯▾ b.txt  new" in (await tui.play("<tab>")).split("\n")[2]
        assert "b.txt" not in await tui.play("<right><wait:text:turn 1 · sh echo one>")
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

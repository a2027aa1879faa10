"""The question whether to trust a folder."""

from craze.tui.key_script import parse_script
from craze.workspace.trust import read_decisions

QUESTION = "Trust this folder?"


def configure(folder):
    (folder / ".cursor").mkdir(parents=True)
    (folder / ".cursor/hooks.json").write_text('{"hooks": {"stop": [{"command": "./x.sh"}]}}')


def answers():
    return [decision.answer for decision in read_decisions().values()]


async def test_typing_never_answers_and_is_kept_and_a_yes_is_asked_for_once(world, open_tui):
    configure(world.workspace)
    async with open_tui(wait=False) as tui:
        assert "hooks.stop.command: ./x.sh" in await tui.see(QUESTION)
        assert QUESTION in await tui.play("yes<enter><tab><enter><down><down> 1<enter>")
        assert not answers()
        tui.headless.screens.handle(parse_script("<down><down><enter><enter>"))  # In one read.
        await tui.see("echo: yes 1")
    assert answers() == ["trusted"]
    async with open_tui() as tui:
        assert QUESTION not in tui.screen


async def test_a_no_is_remembered_and_esc_is_not(world, open_tui):
    configure(world.workspace)
    for keys, kept in (("<esc>", []), ("<down><enter>", ["declined"]), ("", ["declined"])):
        async with open_tui(wait=False) as tui:
            await tui.see(QUESTION if keys else "")
            await tui.play(f"{keys}<wait:text:this folder is not trusted>")
        assert answers() == kept


async def test_a_prompt_in_the_list_asks_too(world, open_tui):
    configure(other := world.root / "other")
    async with open_tui(detach=True) as tui:
        await tui.play(f"<left>@{other} hello<enter><wait:text:{QUESTION}>")
        await tui.click("Yes, trust")
        await tui.see("started in")
    assert list(read_decisions()) == [str(other)]

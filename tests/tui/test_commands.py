"""The slash menu, the built-in commands and their dialogs."""

from craze.client.display.models import in_picker_order
from craze.store.config import load_config
from craze.store.index import read_index
from craze.tui.key_script import parse_script
from craze.tui.themes import Theme
from protocol.control.settings import Model

HANGING = "run hang-ack<enter><wait:text:ack:>"


async def test_the_menu_filters_scrolls_and_completes(open_tui):
    async with open_tui("commands") as tui:
        assert "1/24 ▼" in await tui.play("/command-<wait:text:command-01>")
        assert "▲ 24/24" in await tui.play("<up>")
        await tui.play("<wheel-up><tab>")
        assert tui.view.draft.text == "/command-23 "
        screen = await tui.play("and /")
        assert "/command-01" in screen
        assert "/help" not in screen
        await tui.click("/command-02")
        assert "echo: /command-23 and /command-02" in await tui.play("<enter><wait:idle>")
        assert "Show keys" not in await tui.play("/he<esc>")
        assert "❯ /help" in await tui.play("l<enter>")
        assert "Anywhere" in await tui.play("<enter>")
        assert "/command-24" in await tui.play("<pgdn>" * 9)
        assert "╭" not in await tui.play("<click:0,0>")


async def test_rename_clear_modes_and_tasks(open_tui):
    async with open_tui() as tui:
        assert "usage: /rename <title>" in await tui.play("/rename<enter>")
        assert "─ tidy up ─" in await tui.play("/rename tidy up<enter><wait:idle>")
        assert "◆ ask" in await tui.play("<shift-tab><shift-tab><wait:idle>")
        await tui.click("◆ ask")
        assert "mode → agent" in await tui.play("<wait:idle>")
        assert "◆ plan" in await tui.play("/plan<enter><wait:idle>")
        assert "┃ ✓" not in await tui.play("run todos<enter><wait:idle>")
        assert "┃ ✓ Read the code" in await tui.play("<ctrl-t>")
        assert "TASKS" not in await tui.play("/tasks<enter>run todos<enter><wait:idle>")
        screen = await tui.play("/clear<enter>after<enter><wait:idle>")
        assert screen.startswith("❯ after\n\n  echo: after\n\n")


async def test_mid_turn_some_commands_wait_and_others_run(open_tui):
    async with open_tui() as tui:
        screen = await tui.play(f"{HANGING}a<enter><wait:text:1 queued>/model<enter>")
        assert "Finish or stop the running work first, then /model." in screen
        assert tui.view.draft.text == "/model"
        await tui.play("<ctrl-u>/clear<enter><wait:gone:1 queued>")
        assert "Fake Small" in await tui.click("Fake Large")


async def test_the_model_dialog_applies_the_model_and_then_its_options(open_tui):
    async with open_tui("permodel") as tui:
        screen = await tui.play("/model<enter><tab><right><right><tab><right>")
        assert "  effort    medium low [high]" in screen
        assert "> fast      off [on]" in screen
        screen = await tui.play("<enter><wait:idle>")
        assert "effort → high\n  fast → on" in screen
        assert "Fake Large (high · fast)" in screen
        screen = await tui.play("/model<enter><tab><left>small<enter><wait:idle>")
        assert "model → Fake Small\n  Fake Small does not offer effort low" in screen
        assert "Fake Thinker (max)" in await tui.play("/model fake-thinker MAX<enter><wait:idle>")


async def test_effort_by_picker_and_by_name(open_tui):
    async with open_tui("effort") as tui:
        assert "effort · Fake Large" in await tui.play("/effort<enter>")
        assert "(low)" in await tui.play("<down><enter><wait:idle>")
        assert "no effort huge: one of medium, low, high" in await tui.play("/effort huge<enter>")
        assert "(high)" in await tui.play("<ctrl-w>High<enter><wait:idle>")


def test_the_order_of_models():
    names = ["b", "chatgpt/z", "grok-4", "chatgpt/a", "now", "a", "d"]
    models = [Model(name, name, recent=int(name == "d")) for name in names]
    ordered = [model.id for model in in_picker_order(models, "now")]
    assert ordered == ["now", "d", "grok-4", "a", "b", "chatgpt/z", "chatgpt/a"]


async def test_themes_preview_revert_and_save(open_tui):
    async with open_tui() as tui:
        screens = tui.headless.screens
        await tui.play("<ctrl-g>j")
        assert screens.theme == Theme("craze-light")
        await tui.play("<esc>")
        assert screens.theme == Theme("craze-dark")
        await tui.play("/theme<enter>7<wait:idle>")
        assert (screens.theme.name, load_config().theme) == ("gruvbox", "gruvbox")
        await tui.play("/theme Tokyo_Night<enter><wait:idle>")
        assert load_config().theme == "tokyo-night"
        assert "error: no theme pink: one of craze-dark," in await tui.play("/theme pink<enter>")


async def test_find_walks_upwards_and_unfolds_what_it_finds(open_tui):
    async with open_tui() as tui:
        await tui.play("run markdown<enter><wait:idle>run long-reply<enter><wait:idle>")
        assert "line 59\n" not in await tui.play("/find LINE 59<enter>")
        assert "line 59\n" in await tui.play("<enter>" * 10)
        assert "no more matches" in await tui.play("<enter>")
        assert "line 590" in await tui.play("<down>")
        assert "Weighing the options" in await tui.play("<ctrl-u>weighing")
        assert "find · no match" in await tui.play("zzz")
        assert "line 600" in await tui.play("<esc><ctrl-end>")


async def test_export_writes_markdown_and_never_overwrites(world, open_tui):
    async with open_tui() as tui:
        assert "exported to" in await tui.play("hi<enter><wait:idle>/export a.md<enter>")
        assert "file exists" in await tui.play("/export a.md<enter><resize:200,30>")
    assert (world.workspace / "a.md").read_text().endswith("## You\n\nhi\n\n## Agent\n\necho: hi\n")


async def test_export_has_what_the_screen_has_dropped(world, open_tui):
    async with open_tui() as tui:
        await tui.play("flood 20000<enter><wait:idle>/export a.md<enter><wait:text:exported to>")
    assert "".join(f"\n{n}" for n in range(20000)) in (world.workspace / "a.md").read_text()


async def test_new_starts_afresh_with_the_same_settings(open_tui):
    async with open_tui(no_force=True) as tui:
        await tui.play("/model fake-small<enter>hi<enter><wait:idle>")
        screen = await tui.play("/new<enter><wait:gone:echo: hi><wait:idle>")
        assert "Fake Small" in screen
        assert "prompting for permissions" in screen
        assert "cannot be left running" in await tui.play("<ctrl-q>")


async def test_keys_that_come_with_new_go_to_the_new_session(open_tui):
    async with open_tui() as tui:
        old = tui.view
        tui.headless.screens.handle(parse_script("/new<enter>hello<enter>"))
        await tui.see("echo: hello")
        assert tui.view is not old
        assert not old.model.main.entries


async def test_new_keeps_the_sandbox(open_tui, bubblewrap):
    async with open_tui(sandbox=True) as tui:
        await tui.play("hi<enter><wait:idle>/new<enter><wait:gone:echo: hi><wait:idle>")
        await tui.play("again<enter><wait:text:echo: again><wait:idle>")
    assert [row.saved_launch.sandbox for row in read_index()] == [True, True]


async def test_a_side_question_leaves_no_trace(open_tui):
    async with open_tui("grok-echo") as tui:
        assert "usage: /btw <question>" in await tui.play("/btw<enter>")
        screen = await tui.play("/btw why<enter><wait:idle>and how<enter><wait:idle>")
        for text in ("Side question — not saved.", "btw: why", "❯ and how", "side question · esc"):
            assert text in screen
        assert "why" not in await tui.play("<ctrl-c>")
        assert tui.headless.result is None
        assert not tui.view.model.main.entries


async def test_permissions_are_picked_or_typed_and_the_status_line_follows(open_tui):
    async with open_tui() as tui:
        assert "no permissions lax: one of read-only" in await tui.play("/permissions lax<enter>")
        tui.view.draft.set("")
        screen = await tui.play("/permissions standard<enter><wait:text:permissions → standard>")
        assert "▸ edits allowed, prompting for the rest" in screen
        assert "current" in await tui.play("/permissions<enter>")
        screen = await tui.play("<up><up><enter><wait:text:permissions → read-only>")
        assert "▸ read-only" in screen
        assert [mode.id for mode in tui.view.modes] == ["plan", "ask"]
        screen = await tui.play("/permissions bypass<enter><wait:text:permissions → bypass>")
        assert "◆ agent" in screen
        assert "▸▸ bypass permissions on" in screen
        assert "▸ prompting for permissions" in await tui.play("/plan<enter><wait:text:◆ plan>")

"""Scrolling, selecting, copying, folding, and the sub-agents' views."""


async def test_the_wheel_and_the_page_keys_scroll(open_tui):
    async with open_tui("long-reply") as tui:
        assert "line 597\n\n" in await tui.play("go<enter><wait:idle><wheel-up>")
        assert "line 575\n\n" in await tui.play("<pgup>")
        assert (await tui.play("<ctrl-home>")).startswith("❯ go")
        assert "line 600" in await tui.click("↓ more below")


async def test_dragging_and_double_clicking_copy(open_tui):
    async with open_tui() as tui:
        copied = tui.headless.copied
        assert "copied 3 lines" in await tui.play(
            "see src/a.py, ok<enter><wait:idle><drag:6,2,6,0>"
        )
        assert any(span.style.bg == "selection" for span in tui.headless.screens.frame.lines[0])
        await tui.play("<ctrl-y><ctrl-y><dblclick:8,0><wait:idle>")
        selection = "src/a.py, ok\n\n  echo:"
        assert sorted(copied) == ["echo: see src/a.py, ok", "src/a.py", selection, selection]
        assert 'copied "src/a.py"' in tui.screen


async def test_a_drag_held_at_the_top_scrolls(open_tui):
    async with open_tui("long-reply") as tui:
        await tui.play("go<enter><wait:idle><press:20,23><motion:0,0><wait:text:line 574>")
        await tui.play("<release:0,0><wait:copied>")
        assert tui.headless.copied[0].endswith("\n".join(f"  line {n}" for n in range(574, 601)))


async def test_one_row_expands_by_click_or_key_and_all_by_ctrl_o(open_tui):
    async with open_tui("markdown", size=(100, 70)) as tui:
        await tui.play("a<enter><wait:idle>b<enter><wait:idle>")
        assert (await tui.click("+ Thought")).count("Weighing") == 1
        assert (await tui.play("<alt-o>")).count("Weighing") == 0
        assert (await tui.play("<ctrl-o><resize:100,99>")).count("Weighing") == 2


async def test_sub_agents_open_read_only_and_give_the_draft_back(open_tui):
    async with open_tui("grok-subagent-two-hold") as tui:
        await tui.play("go<enter><wait:text:2 agents>draft<down><down>")
        assert tui.screen.split("\n")[-1].startswith("❯ ○")
        screen = await tui.play("<enter>typing")
        assert "read-only · esc to return · tab next agent" in screen
        assert "ctrl+c to interrupt" in screen
        assert screen.split("\n")[-1].startswith("  ●")
        assert (await tui.play("<tab>")).split("\n")[-2].startswith("  ●")
        assert "❯ draft\n" in await tui.click("read-only")


async def test_an_agent_without_a_transcript_shows_its_receipt(open_tui):
    async with open_tui("task") as tui:
        await tui.play("go<enter><wait:idle>")
        screen = await tui.click("task  Count files")
        for text in (
            "❯ Count the files.",
            "fake-small · 1.2s",
            "(fake-small) Count files",
            "receipt only",
        ):
            assert text in screen
        assert "task done" in await tui.play("<left>")

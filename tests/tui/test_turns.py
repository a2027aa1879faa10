"""Starting, sending, queueing, cancelling and quitting."""

from craze.tui.events import Paste
from craze.tui.key_script import parse_script
from craze.tui.options import TuiResult

HANGING = "run hang-ack<enter><wait:text:ack:>"


async def test_a_prompt_streams_and_exit_ends_the_session(world, open_tui):
    async with open_tui() as tui:
        assert "message  / for commands" in tui.screen
        screen = await tui.play("one<alt-enter>two<enter><wait:idle>")
        assert screen.startswith("❯ one\n  two\n\n  echo: one\n  two\n")
        assert await tui.quit("/exit<enter>") == TuiResult()
    world.wait_for_no_processes()


async def test_a_slow_start_shows_its_time_and_holds_what_is_sent(world, open_tui):
    world.env["CRAZE_FAKE_GATE"] = gate = world.fifo()
    async with open_tui("slow-init", wait=False) as tui:
        await tui.play("<wait:text:starting…>mine<enter><esc>")
        assert "❯ mine" in tui.screen
        screen = await tui.play("!<enter><wait:text:Starting cursor · >")
        assert "sends when ready" in screen
        world.release(gate)
        assert (await tui.see("echo: mine!")).count("❯ mine!") == 1


async def test_a_failed_start_is_shown_keeps_the_prompt_and_exits_1(open_tui):
    async with open_tui("exit-two-lines", wait=False) as tui:
        screen = await tui.play("<wait:text:❯ >early<enter><wait:text:failed to start><wait:idle>")
        assert "error: " in screen
        assert "❯ early" in screen
        result = await tui.quit("<ctrl-c><ctrl-d>")
    assert result.exit_code == 1
    assert "exit status 1" in result.lines[0]


async def test_the_queue_drains_in_order_and_esc_keeps_it(open_tui):
    async with open_tui() as tui:
        screen = await tui.play(f"{HANGING}a<enter>b<enter>c<enter>d<enter><wait:text:4 queued>")
        assert "  #1 a\n  #2 b\n  #3 c\n  … +1 more\n" in screen
        assert "enter queues  ·  ctrl+l sends now" in screen
        screen = await tui.play("<esc><wait:text:echo: d><resize:100,40>")
        assert (
            sorted(order := ["cancelled", "echo: a", "echo: b", "echo: c"], key=screen.index)
            == order
        )


async def test_a_cancel_typed_at_once_never_overtakes_its_prompt(open_tui):
    async with open_tui("hang") as tui:
        tui.headless.screens.handle(parse_script("go<enter><esc>"))
        assert "❯ go\n\n  cancelled" in await tui.play("<wait:idle>")


async def test_queued_rows_are_edited_moved_and_removed(open_tui):
    async with open_tui() as tui:
        await tui.play(f"{HANGING}a<enter>b<enter>c<enter><wait:text:3 queued>draft")
        screen = await tui.play("<up><shift-up><shift-up><wait:text:#1 c>")
        assert "[send now] [edit] [cancel]" in screen
        assert "❯ draft" in await tui.play("<enter>2<enter><wait:text:#1 c2>")
        assert "❯ draft" in await tui.play("<up><enter>lost<esc>")
        screen = await tui.play("<up><up><backspace><wait:text:2 queued>")
        assert "#1 c2\n❯ #2 b" in screen
        assert "❯ draftx" in await tui.play("x")


async def test_send_now_asks_first_and_declining_loses_nothing(open_tui):
    async with open_tui() as tui:
        screen = await tui.play(f"{HANGING}later<enter>urgent<ctrl-l>")
        assert "cancel the running turn and send? enter · esc" in screen
        assert "❯ urgent\n" in await tui.play("x")
        screen = await tui.play("<ctrl-l><enter><wait:text:echo: later>")
        assert (
            screen.index("cancelled") < screen.index("echo: urgent") < screen.index("echo: later")
        )


async def test_queue_buttons_follow_the_mouse(open_tui):
    async with open_tui() as tui:
        await tui.play(f"{HANGING}a<enter>b<enter><wait:text:2 queued>")
        assert tui.headless.screens.frame.wants_hover
        await tui.play(f"<hover:{tui.where('#1 a')}>")
        await tui.click("[cancel]")
        await tui.see("#1 b")
        await tui.click("#1 b")
        await tui.click("[send now]")
        await tui.play("<enter><wait:text:echo: b>")
        assert not tui.headless.screens.frame.wants_hover


async def test_a_full_queue_and_a_long_message_keep_the_draft(open_tui):
    async with open_tui() as tui:
        await tui.play(HANGING)
        tui.view.draft.set("x" * 33_000)
        assert "message too long" in await tui.play("<enter>")
        tui.view.draft.set("")
        await tui.play("x<enter>" * 32 + "<wait:text:32 queued>")
        await tui.steps(Paste("extra"))
        screen = await tui.play("<enter>")
        assert "queue full" in screen
        assert "❯ extra" in screen


async def test_ctrl_c_empties_the_queue_and_when_idle_quits(open_tui):
    async with open_tui() as tui:
        screen = await tui.play(f"{HANGING}a<enter><wait:text:1 queued><ctrl-c><wait:idle>")
        assert "cancelled" in screen
        assert "#1 a" not in screen
        assert "echo: a" not in screen
        assert await tui.quit("<ctrl-c>") == TuiResult()


async def test_ctrl_l_interjects_where_the_agent_can(world, open_tui):
    world.env["CRAZE_FAKE_GATE"] = world.fifo()
    async with open_tui("grok-long-turn") as tui:
        assert "ctrl+l interjects" in await tui.play("go<enter><wait:text:Running>")
        assert "↳ also this" in await tui.play("also this<ctrl-l><wait:text:↳>")


async def test_a_tiny_terminal_takes_only_the_quit_keys(open_tui):
    async with open_tui() as tui:
        assert (await tui.play("<resize:39,12>lost")).startswith(
            "craze: terminal too small (need 40×12)"
        )
        assert "lost" not in await tui.play("<resize:40,12>")
        assert await tui.quit("<resize:1,1><ctrl-d>") == TuiResult()


async def test_prompts_behind_a_failed_turn_are_kept_and_one_key_sends_each(world, open_tui):
    fifo = world.fifo()
    async with open_tui() as tui:
        await tui.play(f"hold {fifo}<enter>run turnfail<enter>a<enter>b<enter><wait:text:3 queued>")
        world.release(fifo)
        screen = await tui.see("unsent b")
        assert "[alt+s send] [alt+x discard]" in screen
        assert "echo: a" not in screen
        await tui.play("<alt-x><wait:gone:unsent a>")
        assert "unsent" not in await tui.play("<alt-s><wait:text:echo: b>")

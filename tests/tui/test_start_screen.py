"""The provider picker, the resume picker, and `/connect`."""

import trio

from craze.store.index import record_session
from craze.tui.events import Paste
from craze.tui.options import PickProvider, PickSaved, TuiResult
from tests.support.issuer import EMAIL, Issuer
from tests.support.model_server import ModelServer, Reply

KEY = "sk-test-0123456789"


async def test_a_provider_that_cannot_start_says_why_and_esc_starts_the_default(open_tui):
    async with open_tui(first_screen=PickProvider()) as tui:
        assert "needs setup" in tui.screen
        assert "can't start grok: " in await tui.play("<tab><enter>")
        screen = await tui.play("<esc>typed ahead<enter><wait:text:echo: typed ahead>")
        assert "workspace │ cursor" in screen


async def test_with_no_agent_installed_enter_starts_the_demo(world, open_tui):
    (world.bin / "cursor-agent").unlink()
    async with open_tui(first_screen=PickProvider()) as tui:
        assert "❯ demo" in tui.screen
        await tui.play("<enter><wait:text:│ demo │ Fake>")


async def test_if_the_default_cannot_start_the_picker_opens_on_an_agent_that_can(world, open_tui):
    (world.bin / "cursor-agent").rename(world.bin / "grok")
    async with open_tui(first_screen=PickProvider()) as tui:
        assert "❯ grok" in tui.screen


async def test_resume_shows_a_refusal_and_loads_another_row(world, open_tui):
    for provider, title in (("cursor", "older one"), ("native", "newer one")):
        record_session(provider=provider, session_id="s", cwd=str(world.workspace), title=title)
    agent = str(world.bin / "cursor-agent")
    async with open_tui("load", first_screen=PickSaved(), agent_bin=agent) as tui:
        assert "❯ newer one · native · " in await tui.play("<click:0,0>")
        await tui.play("<enter><wait:text:--agent-bin cannot be used>")
        assert "earlier reply" in await tui.play("<down><enter><wait:text:restored>")
    async with open_tui(first_screen=PickSaved()) as tui:
        assert await tui.quit("<esc>") == TuiResult()


async def test_native_is_set_up_from_the_picker_and_the_key_is_never_shown(world, open_tui):
    async with open_tui(first_screen=PickProvider()) as tui:
        frames = []
        tui.headless.on_frame = lambda frame: frames.append(frame.text)
        await tui.click("native")
        await tui.see("Connect a provider")
        await tui.click("OpenRouter")
        await tui.play("<wait:text:OpenRouter API key>short<enter><wait:text:Not saved: >")
        assert "•" * len(KEY) in await tui.steps(Paste(f"{KEY}\n"))
        screen = await tui.play("<enter><wait:text:connected openrouter: it can be picked now>")
        assert "needs setup" not in screen
    assert KEY in (world.craze_home / "native" / "providers.toml").read_text()
    assert not any(KEY[:6] in frame for frame in frames)


async def test_a_native_session_signs_in_with_chatgpt(world, open_tui):
    with ModelServer() as server, Issuer() as issuer:
        world.env |= server.configure(world.craze_home, "chat") | issuer.env
        server.script(Reply("Hello."))
        async with open_tui(provider="native", size=(120, 40)) as tui:
            assert "ctx" in await tui.play("hi<enter><wait:text:Hello.><wait:idle>")
            assert "❯ mock/main" in await tui.play("/model<enter>")
            await tui.play("<up><enter><wait:text:╭─ Connect a provider>")
            await tui.click("ChatGPT")
            await tui.play("<wait:text:Sign in with ChatGPT><ctrl-y><wait:copied>")
            assert "address copied" in await tui.play("nonsense<enter>")
            redirect = await trio.to_thread.run_sync(issuer.approve, tui.headless.copied[0])
            await tui.steps(Paste(redirect))
            screen = await tui.play("<enter><wait:text:Its models are in /model now.>")
            assert f"Signed in to ChatGPT as {EMAIL}" in screen
            assert "Sol" in await tui.play("/model<enter>sol")

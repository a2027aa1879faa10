"""A real agent of the lab, driven from a phone while a TUI shows each change."""

import pytest
from playwright.sync_api import expect

from tests.agents_real.conftest import lab  # noqa: F401
from tests.web.browser.using import button, open_session, send, transcript

pytestmark = [pytest.mark.parametrize("size", ["phone"]), pytest.mark.timeout(600)]


def test_a_phone_and_a_terminal_share_opencode(world, tmux, lab, web, page, check_axe):  # noqa: F811
    lab.configure("opencode")
    short = world.run("craze", "new", "--no-force").stdout.split()[1]
    terminal = tmux.start("craze", "attach", "--session", short)
    open_session(page, web.url, short)

    send(page, "ASK: touch x && echo made-$((6*7))")
    card = page.get_by_role("group", name="Permission")
    expect(card).to_contain_text("touch x")
    terminal.wait_for("Allow once")
    check_axe(page)
    button(card, "Allow once").click()
    terminal.wait_for("Output: made-42")
    expect(transcript(page)).to_contain_text("Output: made-42")
    assert (world.workspace / "x").exists()

    terminal.type("SLOW: 300")
    terminal.keys("Enter")
    expect(transcript(page)).to_contain_text("tick 1")
    send(page, "SAY: from the queue", by="Queue")
    terminal.wait_for("from the queue")
    button(page, "Cancel the turn").click()
    terminal.wait_for("cancelled")
    expect(page.locator(".reply").last).to_have_text("from the queue")

    page.get_by_role("button", name="Settings:").click()
    button(page.get_by_role("group", name="Mode", exact=True), "Plan").click()
    terminal.wait_for("◆ plan")
    check_axe(page)
    button(page, "Close").click()
    button(page, "Session details").click()
    button(page, "Stop session").click()
    button(page.locator("#confirm"), "Stop session").click()
    expect(page.locator("#group-saved .row")).to_have_count(1)
    world.wait_for_no_processes("opencode")

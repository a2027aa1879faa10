"""Sessions that have work and are not doing it: limited, interrupted, waiting or blocked."""

import json
import os
import re
import signal

import pytest
from playwright.sync_api import expect

from tests.support.waiting import wait_until
from tests.web.browser.using import button, open_session, send, start, transcript

pytestmark = pytest.mark.parametrize("size", ["phone"])


def test_a_limited_session_tries_now_and_an_interrupted_one_recovers(world, web, page, check_axe):
    open_session(page, web.url, start(world, "limit 7000 @resumed sh echo $((6*7))th"))
    card = page.get_by_role("group", name="Limited")
    expect(card).to_contain_text("Until")
    check_axe(page)
    button(card, "Try now").click()
    expect(transcript(page)).to_contain_text("42th")

    send(page, "sleep 5000 @resumed sh echo $((6*8))th")
    expect(page.locator(".activity")).to_contain_text("Working ·")
    (session,) = json.loads(world.run("craze", "ps", "--json").stdout)["sessions"]
    os.kill(session["host"]["pid"], signal.SIGKILL)
    button(page.get_by_role("group", name="Interrupted"), "Recover").click()
    expect(transcript(page)).to_contain_text("48th")
    expect(page.locator(".hold")).to_have_count(0)


def test_a_blocked_session_names_its_cause_and_is_seen_to_start(world, web, page, check_axe):
    first = start(world, "--title", "The API", "run turnfail")
    second = start(world, "--after", first, "--title", "The docs", "write the docs")
    page.get_by_role("link", name="The docs").click()
    card = page.get_by_role("group", name="Blocked")
    expect(card).to_contain_text("“The API” failed")
    expect(page.locator(".prompt")).to_have_text("write the docs")
    check_axe(page)
    button(card, "Call off").click()
    button(page.locator("#confirm"), "Call off").click()
    wait_until(lambda: "/s/" not in page.evaluate("location.pathname"), "the list")

    page.goto(f"{web.url}/s/{second}")
    expect(card).to_contain_text("stopped before it started")
    expect(page).to_have_title(re.compile("The docs"))
    expect(page.locator(".prompt")).to_have_text("write the docs")
    button(card, "Try again").click()
    expect(card.get_by_role("link", name="The API")).to_be_visible()
    world.run("craze", "send", first, "hello")
    expect(page.locator(".reply")).to_contain_text("write the docs")

"""The list and the inbox: who needs the user, search, answers, and the ways between screens."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.hub.sshd import start_sshd
from tests.web.browser.using import button, composer, fake_as, send, start, transcript
from tests.web.server import WebServer


def test_the_list_has_every_session_with_who_needs_you_first(world, tmux, page, check_axe):
    side = page.get_by_role("navigation")
    expect(side.get_by_text("No sessions yet")).to_be_visible()
    check_axe(page)

    saved = start(world, "--title", "Rename the settings", "a rare walrus")
    world.run("craze", "wait", saved)
    world.run("craze", "stop", saved)
    start(world, "--title", "Upgrade the driver", "go", script="turnfail")
    start(world, "--title", "Fix the flaky test", "--no-force", "run permission")
    gate = {"CRAZE_FAKE_GATE": str(world.fifo())}
    start(world, "--title", "Port the importer", "run long-turn", script="permodel", env=gate)
    terminal = tmux.start("craze", "--provider", "fake")
    terminal.wait_for("Fake Large")
    terminal.type("from a terminal")
    terminal.keys("Enter")
    terminal.wait_for("echo: from a terminal")

    titles = ["Fix the flaky", "Upgrade the driver", "Port the importer", "a terminal", "Rename"]
    expect(side.locator(".row-title")).to_contain_text(titles)
    rows = side.locator(".row")
    expect(rows).to_have_count(5)
    expect(side.get_by_role("heading", level=2).first).to_contain_text("Needs you")
    expect(rows.nth(0)).to_contain_text("echo hello")
    expect(rows.nth(2)).to_contain_text(re.compile("step1.*fake-large", re.DOTALL))
    expect(page).to_have_title(re.compile(r"^\(1\) "))
    check_axe(page)

    side.get_by_role("searchbox").fill("importer")
    expect(rows).to_have_count(1)
    side.get_by_role("searchbox").fill("rare walrus")
    expect(side.locator("mark").first).to_have_text("rare walrus")
    check_axe(page)
    rows.first.click()
    expect(transcript(page)).to_contain_text("echo: a rare walrus")
    send(page, "and again")
    expect(transcript(page).locator(".reply")).to_contain_text(["a rare walrus", "and again"])
    page.go_back()
    expect(side.get_by_role("searchbox")).to_have_value("rare walrus")


@pytest.mark.parametrize("size", ["desktop"])
def test_a_search_hit_opens_far_back_in_a_long_session(world, page):
    short = start(world, "--title", "Long", "a rare walrus")
    world.run("craze", "send", "--wait", short, "alternate 1200")
    page.get_by_role("link", name="Long").click()
    expect(page.locator(".reply").last).to_have_text("1198")
    page.get_by_role("searchbox").fill("echo: a rare")
    page.locator("#group-found .row").click()
    hit = transcript(page).get_by_text("echo: a rare walrus")
    expect(hit).to_be_in_viewport()
    page.reload()
    expect(hit).to_be_in_viewport()


def test_the_inbox_answers_each_kind_by_a_tap_or_in_words(world, web, page, check_axe):
    world.config(fake_as("cursor"))
    page.goto(f"{web.url}/inbox")
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    check_axe(page)
    asking = {
        kind: start(world, "--no-force", "--title", f"Has a {kind}", f"run {script}")
        for kind, script in [("permission", "permission"), ("question", "ask"), ("plan", "plan")]
    }
    cards = {kind: page.get_by_role("group", name=kind.title(), exact=True) for kind in asking}
    expect(page.locator(".ask")).to_have_count(3)
    expect(cards["permission"].locator(".command")).to_have_text("echo hello")
    check_axe(page)

    button(cards["permission"], "Allow once").click()
    expect(cards["permission"]).to_have_count(0)
    cards["question"].get_by_label("Blue").check()
    button(cards["question"], "Answer").click()
    expect(cards["question"].get_by_role("alert")).to_contain_text("Which checks?")
    check_axe(page)
    cards["question"].get_by_label("Lint").check()
    cards["question"].get_by_label("Tests").check()
    button(cards["question"], "Answer").click()
    cards["plan"].get_by_role("textbox").fill("add a test first")
    cards["plan"].get_by_role("textbox").press("Enter")
    expect(page.get_by_text("Nothing needs you")).to_be_visible()

    def logs(kind):
        world.run("craze", "wait", asking[kind])
        return world.run("craze", "logs", asking[kind]).stdout

    assert "permission: allow-once" in logs("permission")
    assert re.search("blue.*lint.*tests", logs("question"), re.DOTALL)
    assert re.search("rejected.*add a test first", logs("plan"), re.DOTALL)


@pytest.mark.parametrize("size", ["phone"])
def test_another_machines_session_is_listed_answered_and_stopped(world, new_page, check_axe):
    world.config(config := fake_as("fake"))
    with closing(start_sshd(world)) as sshd:
        world.config(config + sshd.machine("box") + sshd.machine("old", craze="/no/such/craze"))
        start(world, "--machine", "box", "--no-force", "--title", "Far away", "run permission")
        page = new_page()
        page.goto(WebServer(world).link)
        expect(page.locator("#group-needs-you .tag")).to_have_text("box")
        expect(page.locator("#side .notice")).to_contain_text("Machine old")
        check_axe(page)
        page.get_by_role("link", name="Inbox").click()
        button(page, "Allow once").click()
        page.get_by_role("link", name="Sessions").click()
        page.get_by_role("link", name="Far away").click()
        expect(transcript(page)).to_contain_text("permission: allow-once")
        sshd.drop_connections()
        send(page, "still there?")
        expect(transcript(page)).to_contain_text("echo: still there?")

        button(page, "Session details").click()
        button(page, "Stop session").click()
        button(page.locator("#confirm"), "Stop session").click()
        page.locator("#group-saved").get_by_role("link", name="Far away").click()
        expect(transcript(page)).to_contain_text("echo: still there?")


def test_a_wrong_address_says_so_and_dials_nothing(world, web, page, check_axe):
    world.program("ssh", f"open({str(world.root / 'dialled')!r}, 'w')")
    for path, words in [
        ("/s/0000beef", "No session 0000beef"),
        ("/s/0000beef?machine=elsewhere.invalid", "has no machine elsewhere.invalid"),
        ("/nowhere", "no page at this address"),
    ]:
        page.goto(web.url + path)
        expect(page.get_by_role("main")).to_contain_text(words)
    check_axe(page)
    assert not (world.root / "dialled").exists()
    page.get_by_role("link", name="All sessions").click()
    expect(page.get_by_text("No sessions yet")).to_be_visible()


@pytest.mark.parametrize("size", ["desktop"])
def test_the_keyboard_reaches_a_session_and_sends(world, page):
    start(world, "--title", "Only one")
    expect(page.get_by_role("link", name="Only one")).to_be_visible()
    page.keyboard.press("j")
    expect(composer(page)).to_be_visible()
    page.keyboard.type("mfirst")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("second\n")
    expect(transcript(page).locator(".prompt")).to_have_text("first\nsecond")
    expect(composer(page)).to_be_focused()
    for key in ("Escape", "i"):
        page.keyboard.press(key)
    expect(page).to_have_url(re.compile("/inbox$"))
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()


@pytest.mark.parametrize("size", ["phone"])
def test_it_can_be_installed_and_paired_by_a_typed_code(web, new_page, check_axe):
    page = new_page()
    page.goto(web.url)
    expect(page.get_by_role("heading", name="Pair this device")).to_be_visible()
    check_axe(page)
    page.get_by_label("Pairing code").fill(web.code)
    button(page, "Pair").click()
    expect(page.get_by_text("No sessions yet")).to_be_visible()
    found = page.context.new_cdp_session(page).send("Page.getInstallabilityErrors")
    assert {each["errorId"] for each in found["installabilityErrors"]} <= {"in-incognito"}

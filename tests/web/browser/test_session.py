"""A session's screen: reading, sending, steering, answering and stopping, and its settings."""

import json

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.web.browser.using import button, composer, fake_as, open_session, send, start, transcript


def test_a_turn_is_read_answered_and_the_session_stopped(world, web, page, check_axe):
    short = start(world, "--no-force", "--title", "Fix the greeting", script="demo")
    page.get_by_role("link", name="Fix the greeting").click()
    expect(page.get_by_text("Ready when you are")).to_be_visible()
    check_axe(page)
    send(page, "The greeting breaks when the name is empty. Can you fix it?")
    card = page.get_by_role("group", name="Permission")
    expect(card.locator(".command")).to_have_text("pytest -q")
    expect(page.locator("#todos summary")).to_contain_text("Tasks 2/3")
    expect(transcript(page).locator(".diff")).to_have_count(0)
    check_axe(page)
    page.get_by_role("button", name="Edit greet.py").click()
    expect(transcript(page).locator(".line.add")).to_contain_text("name or 'world'")
    page.locator("#todos summary").click()
    check_axe(page)
    page.locator("#todos summary").click()

    button(card, "Allow once").click()
    expect(page.get_by_role("cell", name="start one")).to_be_attached()
    page.get_by_role("button", name="Run pytest").click()
    expect(transcript(page).locator(".output")).to_contain_text("3 passed")
    check_axe(page)

    button(page, "Session details").click()
    page.get_by_label("Title").fill("Greeting")
    button(page, "Rename").click()
    expect(page).to_have_title("Greeting · craze")
    check_axe(page)
    button(page, "Stop session").click()
    button(page.locator("#confirm"), "Stop session").click()
    expect(page.locator("#group-saved")).to_contain_text("Greeting")
    assert short not in world.run("craze", "ps").stdout


def test_prompts_are_queued_interjected_and_cancelled(world, web, page, check_axe):
    gate = world.fifo()
    short = start(world, "first", script="steering", env={"CRAZE_FAKE_GATE": str(gate)})
    open_session(page, web.url, short)
    send(page, "unwanted", by="Queue")
    send(page, "next in line", by="Queue")
    expect(page.locator(".queued-text")).to_have_text(["unwanted", "next in line"])
    composer(page).fill("mind the cache")
    page.set_viewport_size(page.viewport_size | {"height": 480})  # The keyboard is up.
    expect(composer(page)).to_be_in_viewport(ratio=1)
    check_axe(page)
    button(page, "Remove from the queue").first.click()
    send(page, "mind the cache", by="Interject")
    for step in ("step2", "DONE step1 step2 mind the cache"):
        world.release(gate)
        expect(transcript(page)).to_contain_text(step)
    expect(page.locator(".prompt p")).to_have_text(["first", "mind the cache", "next in line"])
    button(page, "Cancel the turn").click()
    expect(page.locator(".note").last).to_have_text("cancelled")
    expect(button(page, "Cancel the turn")).to_have_count(0)


def test_a_link_opens_its_question_and_words_never_allow(world, web, page, check_axe):
    world.config(fake_as("cursor"))
    short = start(world, "--no-force", "run ask")
    world.run("craze", "wait", short)
    (ask,) = json.loads(world.run("craze", "asks", "--json").stdout)["asks"]
    page.goto(f"{web.url}/s/{short}?ask={ask['id']}")
    card = page.get_by_role("group", name="Question", exact=True)
    expect(card.get_by_text("Which colour?")).to_be_in_viewport()
    check_axe(page)
    card.get_by_label("Red").check()
    card.get_by_role("textbox").last.fill("only the quick ones")
    button(card, "Answer").click()
    expect(transcript(page)).to_contain_text("only the quick ones")

    expect(button(page, "Send")).to_be_visible()
    send(page, "run permission")
    page.get_by_label("Reject, and say why").fill("use printf")
    page.get_by_label("Reject, and say why").press("Enter")
    expect(transcript(page)).to_contain_text("permission: reject-once")


def test_settings_follow_the_model_and_a_tui_shows_each(world, tmux, web, page, check_axe):
    world.config(fake_as("cursor"))
    short = start(world, script="permodel", env={"CRAZE_FAKE_SET_REFUSE": "reasoning"})
    terminal = tmux.start("craze", "attach", "--session", short)
    open_session(page, web.url, short)
    chip, sheet = page.get_by_role("button", name="Settings:"), page.get_by_role("dialog")
    chip.click()

    def row(name):
        return sheet.get_by_role("group", name=name, exact=True)

    def choose(name, value):
        choice = row(name).get_by_role("button", name=value)
        choice.click()
        expect(choice).to_have_attribute("aria-pressed", "true")

    choose("Model", "thinker")
    expect(row("Fast")).to_have_count(0)
    terminal.wait_for("hinker")
    row("Effort").get_by_role("button", name="max").click()
    expect(sheet.locator("#setting-config-reasoning").get_by_role("alert")).to_be_visible()
    check_axe(page)
    choose("Model", "large")
    expect(sheet.locator("legend")).to_contain_text(["Model", "Effort", "Fast", "Mode"])
    choose("Effort", "high")
    terminal.wait_for("(high")
    choose("Fast", "On")
    terminal.wait_for("high · fast")
    check_axe(page)

    page.go_back()
    expect(sheet).to_have_count(0)
    expect(chip).to_contain_text("high · fast")
    terminal.type("/effort low")
    terminal.keys("Enter")
    expect(chip).to_contain_text("low · fast")


def test_a_sub_agent_has_a_transcript_of_its_own(world, web, page, check_axe):
    world.config(fake_as("grok"))
    open_session(page, web.url, start(world, "look around", script="grok-subagent-two"))
    expect(page.locator("#agents summary")).to_contain_text("2 sub-agents")
    page.locator("#agents summary").click()
    check_axe(page)
    page.locator("#agents").get_by_role("link").first.click()
    expect(page.locator("#main .bar")).to_contain_text("Sub-agent")
    expect(transcript(page)).not_to_contain_text("look around")
    check_axe(page)
    page.get_by_role("link", name="Back").click()
    expect(transcript(page)).to_contain_text("look around")


@pytest.mark.parametrize("size", ["desktop"])
def test_the_screen_follows_a_stop_and_a_load_by_others(world, web, page, check_axe):
    short = start(world, "an early word", script="usage")
    open_session(page, web.url, short)
    expect(transcript(page)).to_contain_text("an early word")
    expect(page.locator(".row")).to_have_attribute("aria-current", "page")
    page.get_by_role("button", name="Settings:").click()
    expect(page.get_by_role("progressbar", name="Context used")).to_be_visible()
    check_axe(page)
    page.keyboard.press("Escape")
    composer(page).fill("kept")
    world.run("craze", "stop", short)
    expect(composer(page)).to_have_attribute("placeholder", "Send a message to resume")
    expect(transcript(page)).to_contain_text("an early word")
    check_axe(page)
    world.run("craze", "send", short, "from elsewhere")
    expect(page.locator(".prompt")).to_have_text(["an early word", "from elsewhere"])
    expect(composer(page)).to_have_value("kept")


@pytest.mark.parametrize("size", ["phone"])
def test_a_photo_survives_a_reload_and_reaches_the_agent(world, web, page, check_axe):
    dump, photo = world.root / "prompts", world.root / "photo.png"
    open_session(page, web.url, start(world, env={"CRAZE_FAKE_DUMP_PROMPTS": str(dump)}))
    photo.write_text("no picture")
    page.get_by_label("Attach a photo").set_input_files(photo)
    expect(page.get_by_role("alert")).to_contain_text("not an image")
    Image.new("RGB", (4000, 3000), "teal").save(photo)
    page.get_by_label("Attach a photo").set_input_files(photo)
    expect(button(page, "Remove photo 1")).to_be_visible()
    page.reload()
    expect(button(page, "Remove photo 1")).to_be_visible()
    check_axe(page)
    send(page, "what is this?")
    expect(transcript(page)).to_contain_text("echo: what is this? [Image #1]")
    expect(button(page, "Remove photo 1")).to_have_count(0)
    assert "image/jpeg" in dump.read_text()


@pytest.mark.parametrize("size", ["desktop"])
def test_an_agents_text_stays_text(world, web, page):
    text = "<img src=/seen> <b>bold</b> [run](javascript:alert(1)) ![i](/seen) [up](/s/x)"
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    open_session(page, web.url, start(world, "--title", "<i>title</i>", text))
    expect(page.locator(".reply")).to_contain_text("<img src=/seen> <b>bold</b>")
    expect(page.locator(".row-title")).to_have_text("<i>title</i>")
    expect(page.locator(".pane :is(img, b, i), .reply a[href]")).to_have_count(0)
    assert not [url for url in requests if "seen" in url or not url.startswith(web.url)]

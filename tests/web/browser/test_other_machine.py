"""A session whose work was carried to another machine: from its transcript to its landing here."""

import json

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.repository import repository
from tests.tasks.landing_shop import IDENTITY
from tests.web.browser.using import button, fake_as, send, transcript
from tests.web.server import WebServer


@pytest.mark.parametrize("size", ["phone"])
def test_it_is_read_while_saved_takes_a_photo_and_is_reviewed_and_landed(world, new_page):
    (far := world.root / "far").joinpath(".craze").mkdir(0o700, parents=True)
    (far / ".craze/config.toml").write_text(
        (config := fake_as("fake")) + f'env = {{ CRAZE_FAKE_DUMP_PROMPTS = "{far}/prompts" }}'
    )
    link = ["env", f"HOME={far}"]
    world.config(f"{config}[machines.box]\ncommand = {json.dumps(link)}\n")
    (world.home / ".gitconfig").write_text(IDENTITY)
    repository(world.workspace, {"a.txt": "one\n"})
    words = ("--machine", "box", "--worktree", "--wait", "--json", "sh echo two > a.txt")
    short = json.loads(world.run("craze", "new", *words).stdout)["short"]
    world.run("craze", "stop", short, "--machine", "box")
    web, page = WebServer(world), new_page()
    page.goto(web.link)
    page.locator(".row").click()
    expect(transcript(page)).to_contain_text("exit 0")
    expect(page.get_by_placeholder("Send a message to resume")).to_be_visible()

    Image.new("RGB", (90, 60), "teal").save(photo := world.root / "photo.png")
    page.get_by_label("Attach a photo").set_input_files(photo)
    expect(button(page, "Remove photo 1")).to_be_visible()
    send(page, "what is this?")
    expect(transcript(page)).to_contain_text("echo: what is this?")
    assert "image/jpeg" in (far / "prompts").read_text()
    assert len([*far.glob(".craze/attachments/*")]) == 1

    page.goto(f"{web.url}/s/0000beef/review?machine=box")
    expect(page.get_by_role("main")).to_contain_text("No session 0000beef on box")
    page.goto(f"{web.url}/s/{short}/review?machine=box")
    button(page, "Comment on line 1").last.click()
    page.get_by_role("textbox").fill("Why two?")
    button(page, "Save").click()
    button(page, "Send 1 comment").click()
    page.get_by_role("button", name="The agent has ended a turn").click()
    button(page, "Land").click()
    button(page, "Land on main").click()
    expect(page.get_by_text(f"Landed {short} on main")).to_be_visible()
    assert (world.workspace / "a.txt").read_text() == "two\n"

    page.goto(web.url)
    page.get_by_role("searchbox").fill("what is this")
    page.locator("#group-found .row").first.click()
    expect(transcript(page)).to_contain_text("echo: what is this?")

"""Starting a session from the page, on this machine and on another."""

import json
import re
import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.hub.sshd import start_sshd
from tests.support.repository import repository
from tests.web.browser.using import fake_as, transcript


@pytest.fixture(autouse=True)
def _config(world):
    world.config(fake_as("fake"))


@pytest.fixture
def sshd(world):
    with closing(start_sshd(world)) as sshd:
        world.config(fake_as("fake") + sshd.machine("box"))
        yield sshd


def start(page):
    page.get_by_role("button", name="Start session").click()


def test_a_session_starts_in_a_recent_directory_with_its_prompt(world, web, page, check_axe, tmux):
    repository(world.workspace, {"README": "A shop\n"})
    earlier = json.loads(world.run("craze", "new", "--wait", "--json", "earlier").stdout)
    page.goto(f"{web.url}/new")
    expect(page.get_by_role("radio", name="fake")).to_be_checked()
    expect(page.get_by_role("radio", name="workspace")).to_be_checked()
    cursor = page.get_by_role("radio", name="cursor")
    expect(cursor).to_be_disabled()
    expect(cursor).to_have_accessible_name(re.compile("not found", re.IGNORECASE))
    page.get_by_label("Prompt").fill("Add a basket")
    page.reload()
    expect(page.get_by_label("Prompt")).to_have_value("Add a basket")
    page.get_by_label("Own worktree").check()
    page.get_by_label("Ask before changes").check()
    check_axe(page)
    start(page)

    expect(transcript(page)).to_contain_text("echo: Add a basket")
    session = page.url.rpartition("/")[2]
    assert session[-8:] != earlier["short"]
    assert session[-8:] in world.run("craze", "ps").stdout
    info = world.run("craze", "info", "--json", session).stdout
    assert "craze/add-basket" in info
    assert '"prompt"' in info
    tmux.start("craze", "sessions").wait_for("Add a basket")
    page.goto(f"{web.url}/new")
    expect(page.get_by_label("Prompt")).to_have_value("")


@pytest.mark.parametrize("size", ["phone"])
def test_a_refusal_keeps_the_form_and_a_typed_directory_starts_at_home(world, web, page):
    page.goto(f"{web.url}/new")
    page.get_by_label("Prompt").fill("hello")
    page.get_by_label("Directory's path").fill("~/shop")
    page.get_by_role("radio", name="Plan", exact=True).check()
    start(page)
    expect(page.get_by_role("alert")).to_contain_text("shop")
    (world.home / "shop").mkdir()
    start(page)
    expect(transcript(page)).to_contain_text("hello")
    expect(page.get_by_role("button", name="Settings")).to_contain_text("plan", ignore_case=True)
    assert world.run("craze", "ps").stdout.count("~/shop") == 1


def test_a_session_starts_on_another_machine_and_its_changes_can_be_reviewed(
    world, sshd, web, page, check_axe
):
    (sshd.home / "system/git").symlink_to(shutil.which("git"))
    repository(sshd.home / "project", {"README": "A shop\n"})
    page.goto(f"{web.url}/new")
    page.get_by_role("link", name="box", exact=True).click()
    expect(page.get_by_role("link", name="box", exact=True)).to_have_attribute(
        "aria-current", "true"
    )
    page.get_by_label("Directory's path").fill("project")
    page.get_by_label("Prompt").fill("sh echo far > README")
    check_axe(page)
    start(page)
    expect(transcript(page)).to_contain_text("exit 0")
    assert page.url.endswith("?machine=box")
    world.run("craze", "wait", "--machine", "box", page.url.partition("?")[0].rpartition("/")[2])
    page.get_by_role("main").get_by_role("link", name="Review").click()
    expect(page.get_by_role("region", name="README")).to_contain_text("far")
    page.get_by_role("button", name="Comment on line 1").last.click()
    page.get_by_role("textbox", name="Comment on line 1").fill("Too far")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("button", name="Edit")).to_be_visible()

"""From a review's line comments to a landing or a pull request."""

import json

import pytest
from playwright.sync_api import expect

from tests.forge.github import GitHub
from tests.support.repository import git, repository, write
from tests.tasks.landing_shop import IDENTITY
from tests.tasks.pull_shop import PullShop
from tests.web.browser.using import button, fake_as

BEFORE = '''"""Prices in a basket."""

def total(items):
    return sum(item.price for item in items)
'''
AFTER = '''"""Prices in a basket."""

def total(items, discount=0):
    gross = sum(item.price * item.count for item in items)
    return round(gross * (1 - discount), 2)
'''
HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>"


@pytest.fixture
def shop(world):
    (world.home / ".gitconfig").write_text(IDENTITY)
    return repository(world.workspace, {"basket.py": BEFORE})


def session_with_work(world, folder, files):
    """Returns the session's id and its worktree."""
    world.config(fake_as("fake"))
    words = ("new", "--worktree=discount", "--wait", "--json", "Add a discount")
    short = json.loads(world.run("craze", *words, cwd=folder).stdout)["short"]
    write(worktree := next(world.craze_home.glob("worktrees/*/discount")), files)
    return short, worktree


def press(within, name):
    button(within, name).click()


def test_comments_go_to_the_agent_and_the_work_lands(world, shop, web, page, check_axe):
    files = {"basket.py": AFTER, f"docs/{HOSTILE[:20]}.md": f"{HOSTILE}\n", "logo.png": b"\0PNG"}
    short, _ = session_with_work(world, shop, files)
    page.goto(f"{web.url}/s/{short}")
    page.get_by_role("main").get_by_role("link", name="Review").click()
    basket = page.get_by_role("region", name="basket.py")
    expect(page.get_by_text(HOSTILE)).to_be_visible()
    expect(page.get_by_text("A binary file is not shown")).to_be_visible()
    assert page.locator("#main img, #main script").count() == 0

    press(basket, "Comment on line 4")
    basket.get_by_role("textbox", name="Comment on line 4").fill("Use Decimal")
    press(basket, "Comment on line 5")
    expect(basket.get_by_role("textbox", name="lines 4–5")).to_have_value("Use Decimal")
    check_axe(page)
    press(basket, "Save")
    press(basket, "Edit")
    basket.get_by_role("textbox").fill("Use Decimal for money")
    press(basket, "Save")
    expect(basket.get_by_role("textbox")).to_have_count(0)
    assert "basket.py:4-5" in world.run("craze", "review", short, "list").stdout
    world.run("craze", "review", short, "add", "basket.py:3", "From a terminal")
    expect(basket).to_contain_text("From a terminal")
    press(page.get_by_role("region", name="logo.png"), "Viewed")
    expect(page.get_by_text("A binary file is not shown")).to_have_count(0)
    check_axe(page)

    press(page, "Send 2 comments")
    page.get_by_role("button", name="The agent has ended a turn").click()
    assert "Use Decimal for money" in world.run("craze", "logs", short).stdout
    press(page, "Land")
    page.get_by_label("Commit message").fill("Give discounts")
    check_axe(page)
    press(page, "Land on main")
    expect(page.get_by_text(f"Landed {short} on main")).to_be_visible()
    check_axe(page)
    assert (shop / "basket.py").read_text() == AFTER
    assert git(shop, "log", "-1", "--format=%s") == "Give discounts"


@pytest.mark.parametrize("size", ["phone"])
def test_unseen_work_does_not_land_and_a_landing_outlives_its_page(world, shop, web, page):
    short, worktree = session_with_work(world, shop, {"basket.py": AFTER})
    gate = world.fifo()
    page.goto(f"{web.url}/s/{short}/review")
    press(page, "Land")
    page.get_by_label("Check").fill(f"cat {gate}")
    write(worktree, {"unseen.py": "surprise = 1\n"})
    web.stop()  # The page resumes with the new file, behind the sheet.
    web.start()
    expect(page.get_by_text("have changed since you began")).to_be_attached()
    press(page, "Land on main")
    expect(page.get_by_role("alert").first).to_contain_text("changed while you read")
    assert (shop / "basket.py").read_text() == BEFORE

    press(page, "Land on main")
    expect(page.get_by_text("Landing…")).to_be_visible()
    page.reload()
    expect(page.get_by_text("Landing…")).to_be_visible()
    world.release(gate)
    expect(page.get_by_text("check passed")).to_be_visible()
    assert (shop / "unseen.py").exists()


def test_the_work_becomes_a_pull_request(world, web, page, check_axe):
    with GitHub(world.root / "forge") as forge:
        clone = PullShop(world.root / "clone", world.home, forge).root
        short, _ = session_with_work(world, clone, {"basket.py": AFTER})
        page.goto(f"{web.url}/s/{short}/review")
        press(page, "Pull request")
        page.get_by_label("Open it as a draft").check()
        check_axe(page)
        press(page, "Push and open")
        expect(page.get_by_text("Opened draft pull request #1")).to_be_visible()
        [pull] = forge.pulls()
        expect(page.get_by_role("link", name=pull["html_url"])).to_be_visible()


@pytest.mark.parametrize("size", ["phone"])
def test_a_large_change_opens_a_piece_at_a_time(world, shop, web, page):
    long = "".join(f"row_{number} = {number}\n" for number in range(1000))
    short, _ = session_with_work(world, shop, {"a.py": long, "z.py": "last = 1\n"})
    page.goto(f"{web.url}/s/{short}/review")
    more = page.get_by_role("button", name="200 lines are left")
    expect(more).to_be_visible()
    expect(page.get_by_text("last = 1")).to_have_count(0)
    more.click()
    page.get_by_role("button", name="z.py").click()
    for text in ("row_999 = 999", "last = 1"):
        expect(page.get_by_text(text)).to_be_visible()

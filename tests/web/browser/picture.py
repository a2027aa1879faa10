"""Takes docs/web.png, for `make screenshot`: scripted sessions on a desktop and on a phone."""

import io
from pathlib import Path

import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect

from tests.support.repository import repository
from tests.web.browser.conftest import SIZES
from tests.web.browser.using import fake_as, start

PICTURE = Path(__file__).parents[3] / "docs" / "web.png"
MARGIN, RADIUS = 40, 20


@pytest.mark.parametrize("size", ["desktop"])
def test_take_the_picture(world, web, page, new_page):
    world.config(fake_as("scripted"))
    repository(shop := world.root / "shop", {"README.md": "A shop\n"})

    def session(title, *words, **options):
        return start(world, "--title", title, *words, cwd=shop, **options)

    for title in ("Upgrade the database driver", "Explain the retry loop"):
        world.run("craze", "wait", saved := session(title, title))
        world.run("craze", "stop", saved)
    edited = session(
        "Add a price list", "--worktree", "sh seq 42 > prices.txt; echo Added 42 prices."
    )
    world.run("craze", "wait", edited)
    session("Port the importer", "run long-turn", env={"CRAZE_FAKE_GATE": str(world.fifo())})
    asked = "The greeting breaks when the name is empty. Can you fix it?"
    session("Fix the greeting", "--no-force", asked, script="demo")

    page.get_by_role("link", name="Fix the greeting").first.click()
    page.get_by_role("button", name="Edit greet.py").click()
    expect(page.locator(".diff")).to_be_visible()
    expect(page.locator("#group-ready-to-review")).to_be_visible()
    page.locator("[data-follow]").evaluate("view => view.scrollTop = view.scrollHeight")
    page.mouse.move(0, 0)
    phone = new_page(**SIZES["phone"] | {"viewport": {"width": 390, "height": 800}})
    phone.emulate_media(color_scheme="dark")
    phone.goto(web.new_link())
    expect(phone.locator(".row")).to_have_count(5)

    shots = [Image.open(io.BytesIO(each.screenshot())) for each in (page, phone)]
    width = sum(shot.width + MARGIN for shot in shots) + MARGIN
    picture, left = Image.new("RGB", (width, 800 + 2 * MARGIN), "#dcdaf5"), MARGIN
    for shot in shots:
        mask = Image.new("L", (4 * shot.width, 4 * shot.height))
        ImageDraw.Draw(mask).rounded_rectangle((0, 0, *mask.size), 4 * RADIUS, "white")
        picture.paste(shot, (left, MARGIN), mask.reduce(4))
        left += shot.width + MARGIN
    picture.save(PICTURE, optimize=True)

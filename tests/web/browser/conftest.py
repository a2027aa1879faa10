"""Chromium on a real `craze web`, as a phone and as a desktop. `make test-web` runs these."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.waiting import DEADLINE, wait_until
from tests.web.server import WebServer

SIZES = {
    "phone": {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True},
    "desktop": {"viewport": {"width": 1280, "height": 800}},
}
AXE = Path(sys.prefix, "web-tools/node_modules/axe-core/axe.min.js")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

expect.set_options(timeout=DEADLINE * 1000)


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    assert CHROMIUM, "these tests need chromium on the PATH"
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path_factory.mktemp("chromium"))}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, env=env)
        yield browser
        browser.close()


@pytest.fixture(params=SIZES)
def size(request):
    """Each test runs at both sizes, unless it has `parametrize("size", ["phone"])`."""
    return request.param


@pytest.fixture
def web(world):
    server = WebServer(world)
    yield server
    assert "Traceback" not in server.process.stderr, server.process.stderr


@pytest.fixture
def new_page(browser, size):
    """Opens a page in a browser profile of its own. A script's error fails the test."""
    contexts, errors = [], []

    def note_violation(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    def open_page(**options):
        contexts.append(context := browser.new_context(**SIZES[size] | options))
        context.set_default_timeout(DEADLINE * 1000)
        context.on("weberror", lambda error: errors.append(str(error.error)))
        context.on("console", note_violation)
        return context.new_page()

    yield open_page
    for context in contexts:
        context.close()
    assert errors == []


@pytest.fixture
def page(web, new_page):
    """A page that has opened the pairing link, and has its token."""
    page = new_page()
    page.goto(web.link)
    has_token = "Object.keys(localStorage).some(key => /token/i.test(key))"
    wait_until(lambda: page.evaluate(has_token), "the page's token")
    return page


@pytest.fixture
def check_axe(request, size):
    """Fails on a serious finding of axe, in light or in dark.

    With `WEB_SCREENSHOTS` set to a folder, it also saves there what it checked.
    """
    folder, checked = os.environ.get("WEB_SCREENSHOTS"), []

    def check(page):
        checked.append(page.url)
        page.evaluate(AXE.read_text(encoding="utf-8"))  # The page's policy refuses a script tag.
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
            if folder:
                name = f"{request.node.originalname}-{len(checked)}-{size}-{scheme}.png"
                page.screenshot(path=Path(folder, name))
            findings = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")[
                "violations"
            ]
            serious = [
                f"{scheme}: {finding['id']}: {node['html']}: {node['failureSummary']}"
                for finding in findings
                if finding["impact"] in ("serious", "critical")
                for node in finding["nodes"]
            ]
            assert not serious, "\n".join(serious)

    return check

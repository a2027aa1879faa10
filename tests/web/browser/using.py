"""What the tests of the screens do again and again."""

import json

from playwright.sync_api import expect

_SET_HIDDEN = """hidden => {
    Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
    document.dispatchEvent(new Event("visibilitychange", {bubbles: true}));
}"""


def fake_as(name):
    """A config in which the fake agent is the default provider, under this name."""
    return f'provider = "{name}"\n[agents.{name}]\ncommand = ["craze-fake-agent"]\nasks = true\n'


def start(world, *words, script="echo", env=None, cwd=None):
    """Start a session of the fake agent, and return its short id."""
    if not (world.craze_home / "config.toml").exists():
        world.config(fake_as("fake"))
    env = {"CRAZE_FAKE_SCRIPT": script, **(env or {})}
    done = world.run("craze", "new", *words, env=env, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()[1]


def open_session(page, url, short):
    page.goto(f"{url}/s/{short}")
    expect(composer(page)).to_be_visible()


def composer(page):
    return page.get_by_role("textbox", name="Message")


def transcript(page):
    return page.get_by_role("region", name="Transcript")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def send(page, text, by="Send"):
    composer(page).fill(text)
    button(page.locator("#composer"), by).click()
    expect(composer(page)).to_have_value("")


def set_hidden(page, is_hidden):
    """Headless Chromium never hides a page, so this tells the page what a browser would."""
    page.evaluate(_SET_HIDDEN, is_hidden)


def prompts_of(world, short):
    lines = world.run("craze", "logs", short).stdout.splitlines()
    return [line.removeprefix("user").strip() for line in lines if line.startswith("user")]


def attached(world):
    (session,) = json.loads(world.run("craze", "ps", "--json").stdout)["sessions"]
    return session["row"].get("attached", 0)

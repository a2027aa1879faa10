"""Notifications through the real ntfy server, on loopback, and the pages that their taps open."""

import json
import shutil
import socket
from contextlib import suppress

import httpx2
import pytest
from playwright.sync_api import expect

from tests.support.waiting import wait_until
from tests.web.browser.using import button, fake_as, transcript

TOKEN = "tk_" + "a1" * 14 + "z"
HASH = "$2a$10$YLiO8U21sX1uhZamTLJXHuxgVC0Z/GKISibrKCLohPgtG7yIxSk4C"


class Ntfy:
    """A server that lets nobody in without the token."""

    def __init__(self, world):
        program = shutil.which("ntfy")
        assert program, "this test needs ntfy on the PATH; make test-web fetches it"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            place = f"127.0.0.1:{probe.getsockname()[1]}"
        self.world, self.topic = world, f"http://{place}/private-topic"
        config = world.root / "ntfy.yml"
        settings = {
            "listen-http": place,
            "auth-file": str(world.root / "ntfy-users.db"),
            "auth-default-access": "deny-all",
            "auth-users": [f"me:{HASH}:admin"],
            "auth-tokens": [f"me:{TOKEN}"],
            "visitor-request-limit-exempt-hosts": "127.0.0.1",
        }
        config.write_text(json.dumps(settings))
        self.process = world.start(program, "serve", "--config", config)
        wait_until(lambda: self.messages() is not None, lambda: f"ntfy: {self.process.stderr}")

    def use(self, more="", token=TOKEN):
        self.world.config(
            fake_as("fake")
            + f'[notifications]\nntfy_url = "{self.topic}"\nntfy_token = "{token}"\n{more}'
        )

    def messages(self):
        with suppress(httpx2.TransportError):
            headers = {"authorization": f"Bearer {TOKEN}"}
            answer = httpx2.get(f"{self.topic}/json?poll=1", headers=headers, trust_env=False)
            return [json.loads(line) for line in answer.raise_for_status().text.splitlines()]

    def wait_for(self, count):
        wait_until(lambda: len(self.messages()) >= count, lambda: f"{count}: {self.messages()}")
        return self.messages()[count - 1]


@pytest.fixture
def ntfy(world):
    return Ntfy(world)


def test_a_push_has_no_text_of_the_session_until_asked(world, ntfy):
    ntfy.use()
    held = world.fifo()
    short = world.run("craze", "new", f"private words\nhold {held}").stdout.split()[1]
    world.release(held)
    discreet = ntfy.wait_for(1)
    assert (discreet["title"], discreet["message"]) == (f"{short} finished", "fake in workspace")
    assert "private words" not in json.dumps(discreet)

    ntfy.use("ntfy_details = true")
    world.run("craze", "send", short, f"naïve 日本語\nhold {held}")
    world.release(held)
    assert ntfy.wait_for(2)["message"].startswith("echo: naïve 日本語")

    ntfy.use(token="tk_wrong")
    refused = world.run("craze", "notify", "hello")
    assert refused.stderr == "craze notify: the ntfy server answered 401; check ntfy_token\n"


@pytest.mark.parametrize("size", ["phone"])
def test_a_tap_opens_the_ask(world, ntfy, web, page):
    ntfy.use()
    script = {"CRAZE_FAKE_SCRIPT": "permission"}
    assert world.run("craze", "new", "--no-force", "go", env=script).returncode == 0
    push = ntfy.wait_for(1)
    assert push["title"].endswith("needs you")
    assert push["message"] == "fake in workspace"
    assert push["click"].startswith(f"{web.url}/s/")
    assert "?ask=" in push["click"]
    page.goto(push["click"])
    button(page.locator("#main"), "Allow once").click()
    expect(transcript(page)).to_contain_text("permission: allow-once")

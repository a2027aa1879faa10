"""A phone's network: the background, a dead link and a restart, through a relay that can fail."""

import re
import selectors
import signal
import socket
import threading
from contextlib import suppress

import pytest
from playwright.sync_api import expect

from tests.support.waiting import wait_until
from tests.web.browser.using import (
    attached,
    button,
    composer,
    open_session,
    prompts_of,
    send,
    set_hidden,
    start,
    transcript,
)

MARK_NODES = "document.querySelectorAll('#main [data-part]').forEach(part => part.mark = 1)"


class Relay:
    """Passes bytes to the server. A link that it silences stays open, as a dead one does."""

    def __init__(self, port):
        self._port, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._ends, self._links, self._unheard = [], [], set()
        self._selector, self._is_closed = selectors.DefaultSelector(), False
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def silence(self, *ends):
        """Lose all that `page` or `server` sends on the WebSockets that are open now."""
        self._unheard |= {link[end] for link in self._links for end in ends}

    def close(self):
        self._is_closed = True
        self._thread.join()
        for each in (self._listener, *self._ends):
            each.close()

    def _run(self):
        while not self._is_closed:
            for key, _ in self._selector.select(0.05):
                self._pass_on(key.fileobj, key.data) if key.data else self._accept()

    def _accept(self):
        page, server = self._listener.accept()[0], socket.socket()
        self._ends += [page, server]
        server.connect_ex(("127.0.0.1", self._port))
        self._selector.register(page, selectors.EVENT_READ, server)
        self._selector.register(server, selectors.EVENT_READ, page)

    def _pass_on(self, source, target):
        data = b""
        with suppress(OSError):
            data = source.recv(65536)
        if data.startswith(b"GET /ws "):
            self._links.append({"page": source, "server": target})
        if not data:
            self._selector.unregister(source)
        if source not in self._unheard:
            with suppress(OSError):
                target.sendall(data) if data else target.shutdown(socket.SHUT_WR)


@pytest.fixture
def relay(web):
    yield (relay := Relay(web.port))
    relay.close()


@pytest.fixture
def page(web, relay, new_page):
    page = new_page()
    page.goto(web.link.replace(web.url, relay.url))
    expect(page.get_by_text("No sessions yet")).to_be_visible()
    return page


def ticks(page):
    return [int(n) for n in re.findall(r"tick (\d+) ", page.locator(".reply").last.inner_text())]


def test_after_a_minute_in_the_background_only_the_news_comes(world, relay, page):
    short = start(world, "seen before")
    open_session(page, relay.url, short)
    expect(transcript(page)).to_contain_text("echo: seen before")
    send(page, "tick 62 1000")
    expect(transcript(page)).to_contain_text("tick 0 ")
    assert attached(world) == 1
    page.evaluate(MARK_NODES)
    set_hidden(page, True)
    wait_until(lambda: attached(world) == 0, "the hidden page to stop watching")
    relay.silence("page", "server")
    lifecycle = page.context.new_cdp_session(page)
    frames = []
    page.on("websocket", lambda link: link.on("framereceived", lambda text: frames.append(text)))
    lifecycle.send("Page.setWebLifecycleState", {"state": "frozen"})
    wait_until(lambda: "tick 30 " in world.run("craze", "logs", short).stdout, "half the minute")
    world.run("craze", "wait", short)

    lifecycle.send("Page.setWebLifecycleState", {"state": "active"})
    set_hidden(page, False)
    expect(transcript(page)).to_contain_text("tick 61 ")
    assert ticks(page) == list(range(62))
    assert page.locator(".reply").first.evaluate("reply => reply.parentNode.mark") == 1
    assert "tick 61 " in "".join(frames)
    assert "echo: seen before" not in "".join(frames)


def test_a_killed_server_loses_nothing_and_the_view_stays_put(world, web, relay, page, check_axe):
    short = start(world, "alternate 300")
    world.run("craze", "wait", short)
    open_session(page, relay.url, short)
    replies = page.locator(".reply")
    expect(replies).to_have_count(20)
    expect(replies.last).to_be_in_viewport()
    button(page, "Show earlier").scroll_into_view_if_needed()
    reading = transcript(page).get_by_text("262", exact=True)
    place = reading.bounding_box()
    button(page, "Show earlier").click()
    expect(replies).to_have_count(40)
    assert reading.bounding_box() == pytest.approx(place, abs=1)

    composer(page).fill("half a thought")
    web.stop(signal.SIGKILL)
    expect(page.get_by_text("Reconnecting to craze")).to_be_visible()
    page.wait_for_function("() => !document.getElementById('offline').getAnimations().length")
    check_axe(page)
    world.run("craze", "send", "--wait", short, "alternate 100")
    web.start()
    expect(replies).to_have_text([str(n) for n in (*range(220, 300, 2), *range(0, 100, 2))])
    assert reading.bounding_box() == pytest.approx(place, abs=1)
    button(page, "Go to the latest").click()
    expect(replies.last).to_be_in_viewport()
    page.reload()
    expect(composer(page)).to_have_value("half a thought")


@pytest.mark.parametrize("size", ["phone"])
def test_a_prompt_sent_into_a_dead_link_runs_once_or_stays_a_draft(world, web, relay, page):
    short = start(world)
    open_session(page, relay.url, short)
    relay.silence("page", "server")
    send(page, "never arrived")
    expect(transcript(page)).to_contain_text("echo: never arrived")

    relay.silence("server")
    composer(page).fill("never answered")
    button(page, "Send").click()
    wait_until(lambda: "never answered" in prompts_of(world, short), "the prompt to run")
    page.reload()
    expect(transcript(page)).to_contain_text("echo: never answered")
    expect(composer(page)).to_have_value("")

    relay.silence("server")
    composer(page).fill("ran unconfirmed")
    button(page, "Send").click()
    wait_until(lambda: "ran unconfirmed" in prompts_of(world, short), "it to run")
    web.stop(signal.SIGKILL)
    web.start()
    expect(transcript(page)).to_contain_text("echo: ran unconfirmed")
    expect(composer(page)).to_have_value("")

    relay.silence("page")
    composer(page).fill("lost with the server")
    button(page, "Send").click()
    web.stop(signal.SIGKILL)
    web.start()
    expect(page.get_by_role("alert")).to_contain_text("may not have been sent")
    expect(composer(page)).to_have_value("lost with the server")
    assert prompts_of(world, short) == [
        "never arrived",
        "never answered",
        "ran unconfirmed",
    ]

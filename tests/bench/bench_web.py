"""`craze web` in Chromium, at a phone's size: its weight, a chunk's delay, and a long session."""

import os
import shutil
import statistics
from functools import partial

from playwright.sync_api import sync_playwright

from tests.bench.figures import Figure
from tests.bench.hosted import chunk_latency, have_hosts, new_host
from tests.bench.measuring import paired_medians, seconds
from tests.web.server import WebServer

SESSIONS, TICKS, ENTRIES, SHORT_ENTRIES = 10, 100, 5000, 50
CHROMIUM, PATH = shutil.which("chromium"), os.environ["PATH"]  # A world has a PATH of its own.
FILE_BYTES = """performance.getEntries()
    .reduce((sum, entry) => sum + (entry.transferSize ?? 0), 0)"""
# Each tick carries the time at which the agent wrote it. Its delay ends at the next frame.
WATCH_TICKS = r"""() => {
    window.delays = new Map();
    const pane = document.getElementById("main");
    new MutationObserver(() => requestAnimationFrame(() => {
        for (const [, tick, written] of pane.textContent.matchAll(/tick (\d+) (\d{19})/g)) {
            if (!delays.has(tick)) delays.set(tick, Date.now() / 1e3 - written / 1e9);
        }
    })).observe(pane, {subtree: true, childList: true, characterData: true});
}"""
# Playwright's own waits poll too seldom to time with.
SHOWN = """text => new Promise(function look(resolve) {
    if (document.getElementById("main").textContent.includes(text)) resolve();
    else requestAnimationFrame(() => look(resolve));
})"""


def measure(world):
    assert CHROMIUM, "this benchmark needs chromium on the PATH"
    world.config('provider = "fake"\n[agents.fake]\ncommand = ["craze-fake-agent"]')
    ticking, long, short = (new_host(world) for _ in range(3))
    have_hosts(world, SESSIONS)
    web = WebServer(world)
    with sync_playwright() as playwright:
        env = {"PATH": PATH, "HOME": str(world.home)}
        browser = playwright.chromium.launch(executable_path=CHROMIUM, env=env)
        page = browser.new_page(viewport={"width": 390, "height": 844}, is_mobile=True)
        yield first_screen(page, web)
        yield from chunk_delay(world, page, web, ticking)
        yield long_session(world, page, web, long, short)
        browser.close()


def first_screen(page, web):
    """With an empty cache. The WebSocket's messages count as they are before compression."""
    messages = []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda m: messages.append(m)))
    page.goto(web.link)
    page.locator("a.row").nth(SESSIONS - 1).wait_for()
    size = page.evaluate(FILE_BYTES) + len("".join(messages).encode())
    return Figure(f"web: the first screen, {SESSIONS} sessions", size / 1000, "KB", under=150)


def chunk_delay(world, page, web, host):
    at_a_client = chunk_latency(host)
    session = new_host(world).craze_session_id
    page.goto(f"{web.url}/s/{session}")
    page.evaluate(SHOWN, "echo: hi")
    page.evaluate(WATCH_TICKS)
    assert world.run("craze", "send", session, "--wait", f"tick {TICKS} 50").returncode == 0
    page.evaluate(SHOWN, f"tick {TICKS - 1} ")
    delays = page.evaluate("[...delays.values()]")
    median, slow = statistics.median(delays), statistics.quantiles(delays, n=20)[-1]
    name = "web: a chunk, from agent to page"
    yield Figure(f"{name}, p50", median, "s", baseline=at_a_client, against="a socket", under=0.1)
    yield Figure(f"{name}, p95", slow, "s", under=0.1)


def long_session(world, page, web, long, short):
    def open_session(host):
        page.goto(f"{web.url}/s/{host.craze_session_id}", wait_until="domcontentloaded")
        page.evaluate(SHOWN, "echo: the end")

    for host, entries in (long, ENTRIES), (short, SHORT_ENTRIES):
        for prompt in (f"alternate {entries}", "the end"):
            sent = world.run("craze", "send", host.craze_session_id, "--wait", prompt)
            assert sent.returncode == 0, sent.stderr
    took, usual = paired_medians(
        *(partial(seconds, partial(open_session, host)) for host in (long, short))
    )
    name, against = f"web: opening {ENTRIES:,} entries", f"{SHORT_ENTRIES} entries"
    return Figure(name, took, "s", baseline=usual, against=against, ratio_under=1.25)

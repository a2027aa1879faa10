"""A person at a session's page, who prompts, answers and changes the queue of a real host."""

import re
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import trio

from craze.client.locator import HostAddress, NotRunning
from craze.errors import Failure
from craze.web.screens import session
from protocol.transcript.model import SessionModel
from tests.simulation.sessions.user import dialer
from tests.simulation.web.page import eventually, is_uncertain, open_page

_URL = "/s/session-fake-1"


async def be_at_a_browser(host, rng, observed):
    with _machine_with(host, dialer(host, rng)):
        async with open_page(rng, _URL) as page:
            for _ in range(rng.few(2, 15)):
                await rng.pause()
                await trio.sleep(rng.choice([0, 0.1, 1]))
                _tap(page, rng, observed)
            await page.calm_down()
            await trio.sleep(1)
            async with open_page(rng, _URL, is_calm=True) as fresh:
                await eventually(partial(_difference, page, fresh))


def _tap(page, rng, observed):
    def note_prompt(text, error):
        if not is_uncertain(error):
            (observed.refused if error else observed.accepted).append(text)

    def note_answer(ask, words, error):
        observed.answers += [] if error else [(ask, words)]

    asks, composers = page.forms("answer"), page.forms("prompt")
    names = "cancel", "unqueue", "send_row", "send_row_now"
    buttons = [(name, field) for name in names for field in page.buttons(name)]
    if asks and rng.chance(0.7):
        form = rng.choice(asks)
        for _ in range(rng.choice([1, 1, 2])):  # A card has two forms.
            fields = {**form, "verdict": "reject", "reason": (words := rng.name("words-"))}
            page.begin("answer", fields, partial(note_answer, form["ask"], words))
    elif buttons and rng.chance(0.3):
        page.begin(*rng.choice(buttons))
    elif composers:
        text = rng.name("p")
        page.begin("prompt", {**composers[0], "text": text}, partial(note_prompt, text))


def _difference(page, fresh):
    """All the patches add up to what the session shows afresh, whenever it stands still."""
    shown, afresh = _content(page), _content(fresh)
    if fresh.buttons("earlier"):
        shown = shown[-len(afresh) :]
    are_attached = page.forms("rename") and fresh.forms("rename")
    return are_attached and shown != afresh and f"the page differs:\n{shown}\n{afresh}"


def _content(page):
    """The prompts, replies, asks and queue that it shows."""
    shown = r'class="(?:prompt|prose reply|queued-text)">(.*?)</|data-ask="(.*?)"'
    return re.findall(shown, page.html(), re.DOTALL)


@contextmanager
def _machine_with(host, dial):
    class Locator:
        async def find(self, wanted):
            if host.stopped.is_set():
                raise NotRunning(wanted)
            return HostAddress(wanted, "host", dial)

        async def load(self, session_id):
            if host.stopped.is_set():
                raise Failure("a simulation has only one host")

    async def saved_transcript(machine, session_id):
        return SessionModel(), "/work"

    with patch.multiple(
        session, locator_for=lambda _: Locator(), saved_transcript=saved_transcript
    ):
        yield

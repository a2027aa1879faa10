"""Browsers that pair and connect, while a terminal makes codes and revokes, and holds the lock.

The web app, from its ASGI entry down, and the store of devices are real. The browsers are models.
"""

import json
import math
import time
from collections import Counter
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest.mock import patch

import trio

from craze.store import devices
from craze.store.paths import craze_dir
from craze.system.locks import take_lock
from craze.web.address import WebAddress
from craze.web.app import build_app
from craze.web.connection import SharedByPages
from craze.web.pairing import BAD_CODE, NOT_PAIRED, TOO_MANY_ATTEMPTS
from craze.web.peer_stream import STATE_KEY
from tests.simulation.harness import empty_home, simulation
from tests.simulation.seeded_random import SeededRandom
from tests.support.scheduling import run_seeded
from tests.support.scripted_host import NEW_YEAR

_CODE_SECONDS, _GUESSES_A_MINUTE, _CUT_SECONDS = 600, 5, 0.5
_HEADERS = [(b"host", b"127.0.0.1:7"), (b"origin", b"http://127.0.0.1:7")]


@dataclass
class _Code:
    """A code, and the device that it pairs, which takes its name."""

    name: str
    text: str
    expires_at: float
    tokens: list = field(default_factory=list)
    may_be_void: bool = False
    is_void: bool = False
    """A revocation of any device has begun, or has ended, since it was made."""
    is_revoking: bool = False
    revoked_at: float = math.inf


def simulate_pairing(seed):
    """Returns how the connections were closed."""
    with simulation("pairing", seed), empty_home():
        return run_seeded(seed, _run, SeededRandom(seed))


async def _run(rng):
    door = _Door(rng)
    with patch.object(time, "time", door.now):
        async with trio.open_nursery() as door.browsers:
            await door.issue()
            for step in (door.use_the_terminal, door.open_a_browser, door.open_a_browser):
                door.browsers.start_soon(_now_and_then, rng, step)
    guesses = sorted(door.guesses)
    for first, later in zip(guesses, guesses[_GUESSES_A_MINUTE:], strict=False):
        assert later - first >= 60, f"too many wrong codes were tried: {guesses}"
    return door.endings


async def _now_and_then(rng, step):
    for _ in range(rng.few(5, 25)):
        await trio.sleep(rng.choice([0, 0, 0.1, 1, 1, 19, 58]))
        await step()


class _Door:
    def __init__(self, rng):
        self._rng, self.browsers, self._slept = rng, None, 0
        self._app = build_app(WebAddress(host="127.0.0.1", port=7), SharedByPages())
        self._codes, self._attempts = [], []
        self.guesses, self.endings = [], Counter()

    def now(self):
        return NEW_YEAR + trio.current_time() + self._slept

    async def issue(self):
        name, now = self._rng.name("phone-"), self.now()
        text = await devices.issue_code(now, name)
        self._codes.append(_Code(name, text, now + _CODE_SECONDS))

    async def use_the_terminal(self):
        match self._rng.randrange(7):
            case 0 | 1:
                await self._revoke(self._rng.choice(self._codes))
            case 2:
                self._slept += self._rng.choice([300, 590, 600])  # The wall clock jumps.
            case 3:
                with await take_lock(craze_dir() / "web.lock"):  # The disk is slow.
                    await trio.sleep(self._rng.choice([0.1, 0.5]))
            case _:
                await self.issue()

    async def _revoke(self, code):
        code.is_revoking = True
        for each in self._codes:
            each.may_be_void = True
        await devices.revoke_devices(lambda device: device.name == code.name)
        code.revoked_at = min(code.revoked_at, trio.current_time())
        for each in self._codes:
            each.is_void = True

    async def open_a_browser(self):
        rng = self._rng
        code = rng.choice(self._codes[-2:] if rng.chance(0.7) else self._codes)
        if code.tokens and rng.chance(0.6):
            self.browsers.start_soon(self._come_back, code)
        else:
            for _ in range(rng.choice([1, 1, 2, 4])):
                self.browsers.start_soon(self._pair, code if rng.chance(0.6) else None)

    async def _pair(self, code):
        began = trio.current_time()
        is_dead = code is None or code.is_void or code.tokens or self.now() > code.expires_at + 1
        is_in_time = code and self.now() < code.expires_at - 1
        self._attempts.append(began)

        def on_message(message):
            assert not is_dead, f"a code that was wrong, used, expired or revoked got in: {code}"
            if message["type"] == "paired":
                code.tokens.append(message["token"])
                assert len(code.tokens) == 1, "a code worked twice"

        ending = await self._connect({"code": code.text if code else "GUESS"}, code, on_message)
        if ending == BAD_CODE:
            self.guesses.append(began)
            await trio.sleep(1)  # Its rival may not have been told yet.
            is_good = is_in_time and self.now() < code.expires_at
            assert not is_good or code.tokens or code.may_be_void, "a good code was refused"
        elif ending == TOO_MANY_ATTEMPTS:
            recent = [each for each in self._attempts if began - each < 60]
            assert len(recent) > _GUESSES_A_MINUTE, "the limit came too soon"

    async def _come_back(self, code):
        is_revoked = code.revoked_at < trio.current_time()

        def on_message(_):
            assert not is_revoked, "a revoked device got in"

        await self._connect({"token": code.tokens[0]}, code, on_message)

    async def _connect(self, greeting, code, on_message):
        """Greet, and stay for a while. Returns the code with which the server closed, if it did."""
        stay, ending = self._rng.choice([0.1, 1, 3]), None
        messages = [{"type": "websocket.connect"}, _text(greeting)]

        async def receive():
            await trio.sleep(0 if messages else stay)
            if messages:
                return messages.pop(0)
            is_overdue = trio.current_time() > code.revoked_at + _CUT_SECONDS
            assert not is_overdue, "a revoked device is still connected"
            return {"type": "websocket.disconnect", "code": 1000}

        async def send(message):
            nonlocal ending
            if message["type"] == "websocket.close":
                ending = message["code"]
            elif message["type"] == "websocket.send":
                on_message(json.loads(message["text"]))
            await trio.lowlevel.checkpoint()

        scope = {"type": "websocket", "http_version": "1.1", "path": "/ws", "headers": _HEADERS}
        scope["state"] = {STATE_KEY: SimpleNamespace(allow=lambda _: None)}
        await self._app(scope, receive, send)
        assert ending != NOT_PAIRED or code.is_revoking, "a paired device was turned away"
        self.endings[ending] += 1
        return ending


def _text(message):
    return {"type": "websocket.receive", "text": json.dumps(message)}

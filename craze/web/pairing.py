"""Lets a WebSocket in if it has a device's token or a pairing code.

The token is no cookie, because a browser sends cookies to every port of a host, and so to any
server that an agent starts. The page keeps it in `localStorage`, which other ports cannot read.

An open page connects again by itself, to whatever has the port by then. So it sends its token only
once the server has shown that it has the token's hash:

    page    {challenge, claim: HMAC(hash, "page " + challenge)}
    server  {proof: HMAC(hash, "server " + challenge)}
    page    {token}

A device is known only at the address where it was paired. Otherwise the program that took the port
could pass the challenge on to a craze that had to start on another.
"""

import hmac
import logging
import time
from collections import deque
from contextlib import suppress
from typing import ClassVar

import trio
from starlette.websockets import WebSocket

from craze.errors import Failure
from craze.store.devices import (
    Device,
    device_with_token,
    read_pairings,
    record_visit,
    redeem_code,
)
from protocol.codec import DecodeError, encode, from_json, parse_json
from protocol.frozen import frozen

NOT_PAIRED, BAD_CODE, TOO_MANY_ATTEMPTS, NO_CREDENTIAL = 4401, 4403, 4429, 1008
"""The codes with which the server closes a WebSocket."""
FIRST_MESSAGE_SECONDS = 10
ATTEMPTS_PER_MINUTE = 5
REVOCATION_POLL_SECONDS = 0.25
# A user agent names its rivals too, so the first match counts.
_BROWSERS = {
    "Edg": "Edge",
    "Firefox": "Firefox",
    "FxiOS": "Firefox",
    "Chrome": "Chrome",
    "CriOS": "Chrome",
    "Safari": "Safari",
}
_UNKNOWN = "This device is not paired."
_SYSTEMS = ("iPhone", "iPad", "Android", "Windows", "Mac", "Linux")

log = logging.getLogger(__name__)


class NotAdmitted(Exception):
    """The WebSocket must be closed with this code. The page shows the reason."""

    def __init__(self, code: int, reason: str) -> None:
        super().__init__(reason)
        self.code = code


@frozen
class PageGreeting:
    token: str = ""
    code: str = ""
    challenge: str = ""
    claim: str = ""


@frozen
class ServerProof:
    TAG: ClassVar[tuple[str, str]] = ("type", "proof")
    proof: str


@frozen
class Paired:
    TAG: ClassVar[tuple[str, str]] = ("type", "paired")
    token: str


class PairingAttempts:
    """Limits wrong codes, for all senders together: behind a proxy they have one address."""

    def __init__(self) -> None:
        self._times: deque[float] = deque(maxlen=ATTEMPTS_PER_MINUTE)

    def count(self) -> float:
        """Count an attempt before it is checked, so that many at once cannot pass the limit."""
        now = trio.current_time()
        if len(self._times) == ATTEMPTS_PER_MINUTE and now - self._times[0] < 60:
            raise NotAdmitted(TOO_MANY_ATTEMPTS, "Too many wrong codes. Try again in a minute.")
        self._times.append(now)
        return now

    def forgive(self, counted_at: float) -> None:
        """Take back a good attempt. Wrong ones may have been counted since."""
        with suppress(ValueError):
            self._times.remove(counted_at)


async def admit(socket: WebSocket, attempts: PairingAttempts, url: str) -> Device:
    """Return the device that has connected to the address `url`. Raises `NotAdmitted`."""
    greeting = await _read_greeting(socket)
    if greeting.code:
        return await _pair(socket, greeting.code, attempts, url)
    if greeting.challenge:
        await socket.send_text(encode(_proof_for(greeting, url)).decode())
        greeting = await _read_greeting(socket)
    if (device := device_with_token(greeting.token)) is None or device.url != url:
        raise NotAdmitted(NOT_PAIRED, _UNKNOWN)
    try:
        await record_visit(device, time.time())
    except Failure as failure:  # A full disk must not lock the user out.
        log.warning("%s", failure)
    return device


async def wait_for_revocation(device: Device) -> None:
    """Return once the device is gone from the file, which another process changes."""
    while any(each.id == device.id for each in read_pairings().devices):  # noqa: ASYNC110
        await trio.sleep(REVOCATION_POLL_SECONDS)


def device_name(user_agent: str) -> str:
    """A name such as `Safari on iPhone`. It repeats nothing that the browser sent."""
    browser = next((name for mark, name in _BROWSERS.items() if mark in user_agent), "A browser")
    return next((f"{browser} on {name}" for name in _SYSTEMS if name in user_agent), browser)


def _proof_for(greeting: PageGreeting, url: str) -> ServerProof:
    def signed(device: Device, by: str) -> str:
        text = f"{by} {greeting.challenge}".encode(errors="replace")
        return hmac.digest(device.token_hash.encode(), text, "sha256").hex()

    claim = greeting.claim.encode(errors="replace")
    for device in read_pairings().devices:
        if device.url == url and hmac.compare_digest(signed(device, "page").encode(), claim):
            return ServerProof(signed(device, "server"))
    raise NotAdmitted(NOT_PAIRED, _UNKNOWN)


async def _read_greeting(socket: WebSocket) -> PageGreeting:
    with trio.move_on_after(FIRST_MESSAGE_SECONDS), suppress(DecodeError):
        text = (await socket.receive()).get("text") or ""
        return from_json(PageGreeting, parse_json(text.encode()))
    raise NotAdmitted(NO_CREDENTIAL, "The first message must have a token or a pairing code.")


async def _pair(socket: WebSocket, code: str, attempts: PairingAttempts, url: str) -> Device:
    counted_at = attempts.count()
    name = device_name(socket.headers.get("user-agent", ""))
    if (paired := await redeem_code(code, name, time.time(), url)) is None:
        raise NotAdmitted(BAD_CODE, "That code is wrong, used or expired. Run: craze web pair")
    attempts.forgive(counted_at)
    device, token = paired
    log.info("paired %s (%s)", device.name, device.id)
    await socket.send_text(encode(Paired(token)).decode())
    return device

"""Lets a WebSocket in if its first message has a device's token or a pairing code.

The token is no cookie, because a browser sends cookies to every port of a host, and so to any
server that an agent starts. The page keeps it in `localStorage`, which other ports cannot read.
"""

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
_SYSTEMS = ("iPhone", "iPad", "Android", "Windows", "Mac", "Linux")

log = logging.getLogger(__name__)


class NotAdmitted(Exception):
    """The WebSocket must be closed with this code. The page shows the reason."""

    def __init__(self, code: int, reason: str) -> None:
        super().__init__(reason)
        self.code = code


@frozen
class SignIn:
    token: str = ""
    code: str = ""


@frozen
class Paired:
    TAG: ClassVar[tuple[str, str]] = ("type", "paired")
    token: str


class PairingAttempts:
    """Limits wrong codes, for all senders together: behind a proxy they have one address."""

    def __init__(self) -> None:
        self._times: deque[float] = deque(maxlen=ATTEMPTS_PER_MINUTE)

    def count(self) -> None:
        """Count an attempt before it is checked, so that many at once cannot pass the limit."""
        now = trio.current_time()
        if len(self._times) == ATTEMPTS_PER_MINUTE and now - self._times[0] < 60:
            raise NotAdmitted(TOO_MANY_ATTEMPTS, "Too many wrong codes. Try again in a minute.")
        self._times.append(now)

    def forgive_one(self) -> None:
        if self._times:
            self._times.pop()


async def admit(socket: WebSocket, attempts: PairingAttempts) -> Device:
    """Read the first message, and return the device that sent it. Raises `NotAdmitted`."""
    credential = await _read_credential(socket)
    if credential.code:
        return await _pair(socket, credential.code, attempts)
    if (device := device_with_token(credential.token)) is None:
        raise NotAdmitted(NOT_PAIRED, "This device is not paired.")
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


async def _read_credential(socket: WebSocket) -> SignIn:
    with trio.move_on_after(FIRST_MESSAGE_SECONDS), suppress(DecodeError):
        text = (await socket.receive()).get("text") or ""
        return from_json(SignIn, parse_json(text.encode()))
    raise NotAdmitted(NO_CREDENTIAL, "The first message must have a token or a pairing code.")


async def _pair(socket: WebSocket, code: str, attempts: PairingAttempts) -> Device:
    attempts.count()
    name = device_name(socket.headers.get("user-agent", ""))
    if (paired := await redeem_code(code, name, time.time())) is None:
        raise NotAdmitted(BAD_CODE, "That code is wrong, used or expired. Run: craze web pair")
    attempts.forgive_one()
    device, token = paired
    log.info("paired %s (%s)", device.name, device.id)
    await socket.send_text(encode(Paired(token)).decode())
    return device

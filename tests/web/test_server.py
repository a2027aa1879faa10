"""The server's guards, against a server in this process on a loopback port."""

import hashlib
import hmac
import json
import time
from contextlib import asynccontextmanager, suppress

import pytest
import trio
import trio.testing
from wsproto import ConnectionType, WSConnection, events

from actors import open_supervisor
from craze.store.devices import (
    issue_code,
    pairings_path,
    read_pairings,
    redeem_code,
    revoke_devices,
)
from craze.web.address import WebAddress
from craze.web.pairing import (
    ATTEMPTS_PER_MINUTE,
    BAD_CODE,
    NO_CREDENTIAL,
    NOT_PAIRED,
    TOO_MANY_ATTEMPTS,
    NotAdmitted,
    PairingAttempts,
    device_name,
)
from craze.web.peer_stream import GREETING_BYTES, STALL_SECONDS, PeerStream
from craze.web.server import run_web_server


@asynccontextmanager
async def serving():
    async with open_supervisor() as tree:
        server = await tree.start("web", run_web_server, WebAddress(host="127.0.0.1", port=0))
        yield server.value


async def get(address, path, **headers):
    lines = {"host": f"127.0.0.1:{address.port}", "connection": "close", **headers}.items()
    async with await trio.open_tcp_stream(address.host, address.port) as stream:
        head = "".join(f"{name}: {value}\r\n" for name, value in lines)
        await stream.send_all(f"GET {path} HTTP/1.1\r\n{head}\r\n".encode())
        return b"".join([data async for data in stream]).decode()


async def converse(address, first, origin="own", on_message=None):
    """Send one message, and return the code that closes the socket, or the refusal's status."""
    socket = WSConnection(ConnectionType.CLIENT)
    headers = [("origin", address.url if origin == "own" else origin)] if origin else []
    request = events.Request(f"127.0.0.1:{address.port}", "/ws", extra_headers=headers)
    async with await trio.open_tcp_stream(address.host, address.port) as stream:
        with suppress(trio.BrokenResourceError):
            await stream.send_all(socket.send(request))
            async for data in stream:
                socket.receive_data(data)
                for event in socket.events():
                    match event:
                        case events.AcceptConnection():
                            text = first if isinstance(first, str) else json.dumps(first)
                            await stream.send_all(socket.send(events.TextMessage(text)))
                        case events.TextMessage(text) if on_message:
                            await on_message(text)
                        case events.RejectConnection(status_code=code):
                            return code
                        case events.CloseConnection(code=code):
                            return code
    return "cut"


async def test_every_address_gives_the_same_page_under_the_policy_and_no_cookie():
    async with serving() as address:
        head, _, page = (await get(address, "/")).partition("\r\n\r\n")
        assert (await get(address, "/s/abc/review?machine=box")).endswith(page)
        assert "HTTP/1.1 404" in await get(address, "/static/../app.py")
        for foreign in ({"host": "evil.example"}, {"origin": "http://127.0.0.1:1"}):
            assert (await get(address, "/", **foreign)).startswith("HTTP/1.1 403")
    assert "default-src 'none'; script-src 'self';" in head
    assert "frame-ancestors 'none'" in head
    assert not [word for word in ("unsafe-", "cookie", "access-control") if word in head]


async def test_a_stranger_gets_nothing():
    async def fail(text):
        raise AssertionError(text)

    code = await issue_code(time.time())
    async with serving() as address:
        for first, origin, outcome in [
            ({"code": code}, "http://127.0.0.1:1", 403),
            ({"code": code}, None, 403),
            ({"token": "guess"}, "own", NOT_PAIRED),
            ({}, "own", NOT_PAIRED),
            ({"token": 7}, "own", NO_CREDENTIAL),
            ("[" * 1500, "own", NO_CREDENTIAL),
            ({"token": "x" * GREETING_BYTES}, "own", "cut"),
            ({"challenge": "1", "claim": "\u00e9"}, "own", NOT_PAIRED),
            *[({"code": "guess"}, "own", BAD_CODE)] * ATTEMPTS_PER_MINUTE,
            ({"code": code}, "own", TOO_MANY_ATTEMPTS),
        ]:
            assert await converse(address, first, origin, fail) == outcome
    assert read_pairings().devices == ()


async def test_a_device_is_known_only_at_the_address_where_it_was_paired():
    async def fail(text):
        raise AssertionError(text)

    now = time.time()
    _, token = await redeem_code(await issue_code(now), "", now, "http://127.0.0.1:1")
    key = hashlib.sha256(token.encode()).hexdigest().encode()
    claim = hmac.digest(key, b"page 1", "sha256").hex()
    async with serving() as address:
        for first in ({"challenge": "1", "claim": claim}, {"token": token}):
            assert await converse(address, first, on_message=fail) == NOT_PAIRED


async def revoke_all():
    await revoke_devices(lambda _: True)


async def damage_the_file():
    pairings_path().write_text("{")


@pytest.mark.long
@pytest.mark.parametrize(("event", "code"), [(revoke_all, NOT_PAIRED), (damage_the_file, 1011)])
async def test_a_live_connection_is_cut_when_its_device_is_no_longer_known(world, event, code):
    tokens = []

    async def on_message(text):
        if not tokens:
            tokens.append(json.loads(text)["token"])
            await event()

    async with serving() as address:
        first = {"code": await issue_code(time.time())}
        assert await converse(address, first, on_message=on_message) == code
        assert await converse(address, {"token": tokens[0]}) == code


async def test_attempts_are_allowed_again_after_a_minute_and_good_ones_are_free(autojump_clock):
    attempts = PairingAttempts()
    for _ in range(ATTEMPTS_PER_MINUTE):
        attempts.forgive(attempts.count())
        attempts.count()
    await trio.sleep(59)
    with pytest.raises(NotAdmitted):
        attempts.count()
    await trio.sleep(1)
    attempts.count()


async def test_a_slow_good_attempt_does_not_make_a_later_wrong_one_older(autojump_clock):
    attempts = PairingAttempts()
    good = attempts.count()
    await trio.sleep(5)
    attempts.count()
    attempts.forgive(good)
    for _ in range(4):
        attempts.count()
    await trio.sleep(59)
    with pytest.raises(NotAdmitted):
        attempts.count()


async def test_a_peer_that_stops_reading_is_cut_though_the_write_is_shielded(autojump_clock):
    ours, theirs = trio.socket.socketpair()
    with ours, theirs, trio.CancelScope(shield=True):
        with pytest.raises(trio.BrokenResourceError):
            await PeerStream(trio.SocketStream(ours)).send_all(bytes(8 << 20))
        assert (trio.current_time(), ours.fileno()) == (STALL_SECONDS, -1)


@pytest.mark.parametrize(
    ("user_agent", "name"),
    [
        ("Mozilla/5.0 (iPhone; like Mac OS X) Version/18.0 Safari/604.1", "Safari on iPhone"),
        ("Mozilla/5.0 (Linux; Android 15) Chrome/140.0 Safari/537.36", "Chrome on Android"),
        ("\x1b[2J", "A browser"),
    ],
)
def test_a_device_is_named_after_its_browser(user_agent, name):
    assert device_name(user_agent) == name

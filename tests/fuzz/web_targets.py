"""What a stranger and a paired page can send to `craze web`, from the first byte of HTTP on."""

import json
import time
from contextlib import asynccontextmanager

from wsproto import ConnectionType, WSConnection, events

from actors import open_tasks
from craze.store.devices import issue_code, redeem_code
from craze.store.index import restore_rows
from craze.store.index_rules import IndexRow
from craze.web.address import WebAddress
from craze.web.connection import SharedByPages
from craze.web.peer_stream import PeerStream
from craze.web.server import _http_speaker, _run_peer
from protocol.times import format_time
from tests.fuzz.outside import MemorySocket, run_in_virtual_time, sealed, settle
from tests.fuzz.proxy_targets import HTTP
from tests.fuzz.shaping import as_bytes, damaged, edited, groups, spelled
from tests.fuzz.text_targets import NUMBERS

ADDRESS = WebAddress(host="127.0.0.1", port=1)
SESSION, TITLE = "019b76da-a800-7000-8000-000000000001", "<script>a private title"
PLACE = "Host: 127.0.0.1:1\r\nOrigin: http://127.0.0.1:1\r\n"
UPGRADE = (
    f"GET /ws HTTP/1.1\r\n{PLACE}Connection: Upgrade\r\nUpgrade: websocket\r\n"
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n"
)
REQUESTS = (
    f"GET /s/{SESSION} HTTP/1.1\r\n{PLACE}Range: bytes=0-1,5-\r\n\r\n" * 2,
    f"GET /static/index.html HTTP/1.1\r\n{PLACE}If-Modified-Since: 1 Jan 2026 00:00 GMT\r\n\r\n",
    f"GET /static/../app.py HTTP/1.1\r\n{PLACE}Accept-Encoding: gzip\r\n\r\n",
    f"POST /static HTTP/1.1\r\n{PLACE}Content-Length: 2\r\n\r\nhi",
    f'{UPGRADE}\r\n\udc81\udc8c\0\0\0\0{{"code":"A"}}',
    f"{UPGRADE}Sec-WebSocket-Extensions: permessage-deflate; client_max_window_bits=9\r\n\r\n",
    f"GET / HTTP/1.1\r\n{PLACE}Connection: Upgrade\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMA\r\n\r\n",
    "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
    "\0\0\0\x04\0\0\0\0\0\0\0\x06\x01\x05\0\0\0\x01\udc82\udc86\udc84A\x01a",
)
URLS = ("/", "/new", f"/s/{SESSION}", f"/s/{SESSION}/review", f"/s/{SESSION}?agent=a&at=1", "/s/0")
URL_WORDS = ("/", "?machine=", "&at=", "&agent=", "%00", "%ff", "..", "<script>", "~\0", *NUMBERS)
ACTIONS = """
    search saved create retry answer prompt send cancel stop earlier fold line open_comment scope
    reload viewed comment edit remove land pull dismiss_run load recover rename set
""".split()  # noqa: SIM905
FIELDS = ("query", "provider", "directory", "prompt", "text", "title", "file", "at", "comment")
FIELDS += ("scope", "mode", "entry", "turn", "bookmark")
MEMORY = {"side": {"query": "title"}, "main": {"lines": "k new 1 2", "scope": "1", "editing": "1"}}
GREETINGS = ({"token": "t"}, {"code": "AAAA"}, {"challenge": "c", "claim": "c"})


def web_http(data):
    """No HTTP request crashes its connection, or gets anything but the page's own files."""

    async def send():
        async with _connection() as (client, _):
            client.incoming.put_data(as_bytes(edited(REQUESTS, data, HTTP)))
            await settle()
        return client.sent

    with sealed():
        answer = run_in_virtual_time(send)
    assert b"private title" not in answer
    assert b"build_app" not in answer
    assert not answer.startswith(b"HTTP/1.1 500")


def web_unpaired(data):
    """A page with no token is told nothing at all."""
    samples = (*GREETINGS, _show("/"), _act("/", "search", "a"))
    messages = [damaged(samples[which % 5], *damage) for which, *damage in groups(data[:12], 3)]
    with sealed():
        assert run_in_virtual_time(_answers_to, [*messages, _show("/")], False) == []


def web_paired(data):
    """No message crashes a screen, and text from a session or the page stays text."""
    choice, length = data[:2].ljust(2, b"\0")
    end = 2 + length % 3
    url = URLS[choice % len(URLS)] + spelled(data[2:end], URL_WORDS)
    messages = [_show(url)]
    for which, word, place, how in groups(data[end : end + 16], 4):
        act = _act(url, ACTIONS[which % len(ACTIONS)], spelled([word], URL_WORDS))
        messages.append(damaged(_show(url) if which > 220 else act, place, how))
    with sealed():
        answers = run_in_virtual_time(_answers_to, messages, True)
    html = "".join(part[1] for each in answers for part in each.get("parts", {}).values())
    assert "&lt;script&gt;a private title" in html
    assert "<script" not in html


def _show(url):
    return {"type": "show", "visit": 1, "url": url, "have": {"side/side": "0"}, "memory": MEMORY}


def _act(url, name, value):
    pane, fields = "side" if name in ACTIONS[:2] else "main", [[each, value] for each in FIELDS]
    return {"type": "act", "id": name, "pane": pane, "url": url, "name": name, "fields": fields}


@asynccontextmanager
async def _connection():
    """One connection to a server that has a saved session and a paired device."""
    names = {"session_id": "s", "craze_id": SESSION, "provider": "demo", "title": TITLE}
    restore_rows([IndexRow(**names, cwd="/", updated_at=format_time(time.time()))])
    _, token = await redeem_code(await issue_code(time.time()), "n", time.time(), ADDRESS.url)
    client, shared = MemorySocket(), SharedByPages()
    async with open_tasks() as tasks:
        for actor in (shared.listing.run, shared.listing.finisher.run):
            tasks.start_soon(actor, lambda _: None)
        speak_http = _http_speaker(ADDRESS, None, shared)
        tasks.start_soon(_run_peer, lambda _: None, PeerStream(client), speak_http)
        yield client, token
        client.ended()
        await settle(1)


async def _answers_to(messages, is_paired):
    page, answers = WSConnection(ConnectionType.CLIENT), []

    async def exchange(event):
        if not client.is_closed:
            client.incoming.put_data(page.send(event))
        for seconds in (0, 0.5, 0.5):
            await settle(seconds)
        page.receive_data(client.sent)
        client.sent = b""
        received = list(page.events())
        answers.extend(json.loads(e.data) for e in received if isinstance(e, events.TextMessage))
        return not any(isinstance(each, events.CloseConnection) for each in received)

    async with _connection() as (client, token):
        origin = [(b"origin", ADDRESS.url.encode())]
        await exchange(events.Request("127.0.0.1:1", "/ws", extra_headers=origin))
        for message in [*[{"token": token}] * is_paired, *messages]:
            if answers and isinstance(message, dict):
                message["server"] = answers[0]["server"]
            if not await exchange(events.TextMessage(json.dumps(message))):
                break
    return answers

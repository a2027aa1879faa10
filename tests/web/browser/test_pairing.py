"""Pairing and revoking real browsers, and what a neighbour on another port can get."""

import datetime
import json
import socket

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from playwright.sync_api import expect

from tests.support.loopback import Loopback
from tests.support.stored_files import files_with
from tests.support.waiting import wait_until
from tests.web.server import WebServer

pytestmark = pytest.mark.parametrize("size", ["phone"])
STORED = "Object.values(localStorage)"
TOKEN = "localStorage[Object.keys(localStorage).find(key => /token/i.test(key))]"
CONNECT = """url => new Promise(resolve => {
    const socket = new WebSocket(url);
    socket.onopen = () => resolve("opened");
    socket.onclose = () => resolve("refused");
})"""


class Neighbour(Loopback):
    """A server such as an agent might start."""

    def __init__(self):
        super().__init__()
        self.heard = []

    def serve(self, exchange):
        self.heard.append(f"{exchange.path}\n{exchange.headers}")
        exchange.answer(200, b"<title>dev</title>", {"content-type": "text/html"})


def devices(world):
    return json.loads(world.run("craze", "web", "devices", "--json").stdout)["devices"]


def test_a_link_pairs_once_and_a_revocation_cuts_only_that_device(world, web, page, new_page):
    token, second = page.evaluate(TOKEN), new_page()
    assert "pair=" not in page.url
    second.goto(web.link)
    expect(second.get_by_text("wrong, used or expired")).to_be_visible()
    second.goto("about:blank")
    second.goto(web.new_link("tablet"))
    wait_until(lambda: second.evaluate(TOKEN), "the second token")
    first, tablet = devices(world)
    assert (first["name"], tablet["name"]) == ("Chrome on Linux", "tablet")
    assert "tablet" in world.run("craze", "web", "devices").stdout

    for words in (["--port=0"], ["pair"], ["revoke", "--all"]):
        by_an_agent = world.run("craze", "web", *words, env={"CRAZE_SESSION_ID": "some-session"})
        assert "only a person can" in by_an_agent.stderr
    assert world.run("craze", "web", "revoke", "nobody").returncode == 1
    assert world.run("craze", "web", "revoke", "Tablet").stdout.startswith("revoked tablet")
    expect(second.get_by_text("This device was revoked")).to_be_visible()
    assert (page.evaluate(TOKEN), devices(world)) == (token, [first])

    assert files_with(token, world.home, world.root) == files_with(web.code, world.home) == []
    stopped = web.stop()
    assert (stopped.returncode, "Traceback" in stopped.stderr) == (0, False)


def test_another_port_gets_no_credential_and_cannot_connect_or_frame(web, page):
    token = page.evaluate(TOKEN)
    with Neighbour() as neighbour:
        page.goto(neighbour.url)
        assert (page.evaluate(STORED), page.context.cookies()) == ([], [])
        assert page.evaluate(CONNECT, f"ws://127.0.0.1:{web.port}/ws") == "refused"
        assert page.evaluate("url => fetch(url).then(() => 'read', () => 'no')", web.url) == "no"
        page.goto("about:blank")
    assert neighbour.heard
    assert token not in "".join(neighbour.heard)


def test_an_open_page_gives_its_token_only_to_craze(page):
    token, heard = page.evaluate(TOKEN), []

    def stand_in(socket):
        def answer(text):
            heard.append(text)
            socket.send(json.dumps({"type": "proof", "proof": json.loads(text).get("claim")}))
            socket.send(json.dumps({"type": "pong", "server": "another"}))

        socket.on_message(answer)

    page.route_web_socket("**/ws", stand_in)
    page.reload()
    wait_until(lambda: page.evaluate(TOKEN) and len(heard) > 1, "a second try")
    assert [sorted(json.loads(text)) for text in heard[:2]] == [["challenge", "claim"]] * 2
    assert token not in "".join(heard)


def test_it_serves_https_with_a_certificate(world, new_page):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")])
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), 1, now, now + datetime.timedelta(days=1)
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    cert_path, key_path = world.root / "cert.pem", world.root / "key.pem"
    cert_path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    key_path.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))

    swapped = world.run("craze", "web", "--port=0", "--cert", key_path, "--key", cert_path)
    assert (swapped.returncode, swapped.stderr.count("\n")) == (1, 1)
    web = WebServer(world, "--cert", cert_path, "--key", key_path)
    with socket.create_connection(("127.0.0.1", web.port)) as in_clear:
        in_clear.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert b"HTTP" not in in_clear.recv(100)
    page = new_page(ignore_https_errors=True)
    page.goto(web.link)
    wait_until(lambda: page.evaluate(TOKEN), "the token")
    assert page.url.startswith("https://")
    taken = world.run("craze", "web", "--port", web.port)
    assert taken.stderr.endswith("address already in use\n")
    assert "Traceback" not in web.stop().stderr

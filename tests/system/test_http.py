"""The HTTP client. Only loopback is dialled: a proxy of the test's own answers for other hosts."""

import datetime
import ipaddress
import os
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from craze.system.http import HttpClient, HttpFailed, proxy_for
from protocol.text import MIB
from tests.support.loopback import Loopback

PROXY = "http://proxy.invalid:3128"


class Server(Loopback):
    """It answers with the host that was asked for, and so serves as an HTTP proxy too."""

    def serve(self, exchange):
        exchange.answer(200, exchange.headers["host"].encode())


class Behind(Server):
    """A server whose connections first go through `greet`, a SOCKS or TLS handshake."""

    def __init__(self, greet):
        super().__init__()
        accept = self._listener.accept
        self._listener = Listener(self._listener, lambda: self._greeted(greet, *accept()))

    def _greeted(self, greet, connection, peer):
        try:
            return connection if self.closing.is_set() else greet(connection), peer
        except OSError:
            return connection, peer


class Listener:
    def __init__(self, real, accept):
        self.accept, self.getsockname, self.close = accept, real.getsockname, real.close


def socks(connection):
    connection.recv(1024)
    connection.sendall(b"\5\0")
    connection.recv(1024)
    connection.sendall(b"\5\0\0\1" + bytes(6))
    return connection


@pytest.fixture(autouse=True)
def no_inherited_settings(monkeypatch):
    for name in [*os.environ]:
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


async def get(url, headers=None):
    async with HttpClient() as http:
        return (await http.fetch("GET", url, headers or {}, within=60, limit=MIB)).body.decode()


@pytest.mark.parametrize(
    ("no_proxy", "url", "is_direct"),
    [
        ("", "https://forge.invalid", False),
        ("", "https://localhost:3000", True),
        ("", "http://[::1]:3000", True),
        ("*", "https://192.0.2.7", True),
        ("a.invalid, *", "https://forge.invalid", True),
        ("[::1],Forge.invalid", "https://git.forge.invalid", True),
        (".forge.invalid", "https://forge.invalid", True),
        ("*.forge.invalid", "https://git.forge.invalid", True),
        ("forge.invalid", "https://myforge.invalid", False),
        ("forge.invalid:443", "https://forge.invalid", True),
        ("forge.invalid:8443", "https://forge.invalid", False),
        ("192.0.2.0/24", "https://192.0.2.7", True),
        ("192.0.2.0/24", "https://198.51.100.7", False),
        ("2.7", "https://192.0.2.7", False),
        ("2001:db8::/32", "https://[2001:db8::7]", True),
        ("2001:db8::7", "https://[2001:db8::7]", True),
        ("[2001:db8::7]:443", "https://[2001:db8::7]", True),
        ("[::1],fd00::/8,[,/,:,.", "https://forge.invalid", False),
    ],
)
def test_no_proxy_exempts_names_addresses_and_ranges(monkeypatch, no_proxy, url, is_direct):
    monkeypatch.setenv("ALL_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(url) == (None if is_direct else PROXY)


async def test_odd_proxy_variables_keep_no_request_from_being_made(monkeypatch):
    with Server() as proxy, Server() as local:
        monkeypatch.setenv("NO_PROXY", "localhost,[::1],192.0.2.0/24,fd00::/8")
        monkeypatch.setenv("ALL_PROXY", "socks4://127.0.0.1:1")
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removeprefix("http://"))
        assert await get(local.url) == local.url.removeprefix("http://")
        assert not proxy.connections
        assert await get("http://forge.invalid/") == "forge.invalid"


@pytest.mark.parametrize("scheme", ["socks", "socks5", "socks5h"])
async def test_a_request_goes_through_a_socks_proxy(monkeypatch, scheme):
    with Behind(socks) as proxy:
        monkeypatch.setenv("ALL_PROXY", proxy.url.replace("http", scheme))
        assert await get("http://forge.invalid/") == "forge.invalid"


async def test_an_error_quotes_neither_a_header_nor_a_proxy_password(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "gopher://me:secret@127.0.0.1:1")
    with pytest.raises(HttpFailed, match=r"^the proxy that the environment names cannot be used$"):
        await get("http://forge.invalid/")
    with Server() as server, pytest.raises(HttpFailed, match=r"^the address or the key cannot be"):
        await get(server.url, {"authorization": "secret\n"})


def self_signed(path):
    key, name = ed25519.Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(names, critical=False).sign(key, None)
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    private = key.private_bytes(pem, pkcs8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)
    return path


async def test_a_certificate_is_trusted_only_once_it_is_named(monkeypatch, tmp_path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem := self_signed(tmp_path / "server.pem"))
    with Behind(lambda plain: context.wrap_socket(plain, server_side=True)) as server:
        url = server.url.replace("http", "https")
        with pytest.raises(HttpFailed, match="its certificate is not trusted"):
            await get(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert await get(url) == url.removeprefix("https://")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
        with pytest.raises(HttpFailed, match="SSL_CERT_FILE or SSL_CERT_DIR cannot be read"):
            await get(url)

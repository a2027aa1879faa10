import gzip
from contextlib import nullcontext
from ipaddress import ip_address

import pytest

from craze.agents.interface import AskOpened
from craze.agents.native.tools.html_to_markdown import markdown_of
from craze.agents.native.tools.outcome import ToolError
from craze.agents.native.tools.webfetch import PAGE_BYTES, refuse_private
from craze.store.config import interpret
from craze.store.host_patterns import HostPattern
from craze.workspace.sandbox.network import Network, is_private
from protocol.control.asks import Answer
from tests.agents.native.scripted import KEY, call
from tests.support.loopback import Loopback

PAGE = "<h1>Café</h1><script>x()</script><p>See <a href='b'>a_b</a>.</p>"
GZIP = {"content-encoding": "gzip"}
GROWS = gzip.compress(bytes(PAGE_BYTES + 1), 1)


class Site(Loopback):
    def __init__(self):
        super().__init__()
        self.asked, self.host = [], self.url.replace("http://127.0.0.1", "localhost")

    def serve(self, exchange):
        self.asked.append((exchange.headers["host"], exchange.path))
        path, _, target = exchange.path.partition("?")
        status, body, headers = {
            "/page": (200, PAGE.encode("cp1252"), {"content-type": "text/html; charset=latin1"}),
            "/json": (200, b'{"a": 1}', {}),
            "/zip": (200, b"PK\0\0", {"content-type": "application/zip"}),
            "/big": (200, bytes(PAGE_BYTES + 1), {}),
            "/gzip": (200, gzip.compress(b"packed"), GZIP),
            "/grows": (200, GROWS, GZIP),
            "/damaged": (200, b"not packed", GZIP),
            "/to": (302, b"", {"location": target or "/to"}),
        }.get(path, (404, b"gone", {}))
        exchange.answer(status, body, headers)


@pytest.fixture
def site():
    with Site() as started:
        yield started


def allowing(*sites):
    return interpret({"webfetch": {"allow_private": [site.host for site in sites]}}, {})


@pytest.mark.long
async def test_a_page_comes_as_markdown(native_home, site):
    async with native_home.open(config=allowing(site)) as session:
        page = await session.tool("webfetch", url=f"http://{site.host}/to?/page")
    assert page.text == f"http://{site.host}/page\n\n# Café\n\nSee [a_b](http://{site.host}/b)."
    assert site.asked[-1] == (site.host, "/page")


def test_tags_that_nest_without_end_still_give_their_text():
    assert markdown_of(b"<div>" * 1500 + b"deep", "http://a.example/", "") == "deep"


async def test_other_replies_and_bad_urls(native_home, site):
    expected = {
        f"{site.url}/json": '{"a": 1}',
        f"{site.url}/gzip": "\n\npacked",
        f"{site.url}/grows": "it is over 5 MiB",
        f"{site.url}/damaged": "compressed content is damaged",
        f"{site.url}/none": "(HTTP 404)\n\ngone",
        f"{site.url}/zip": "is not text (application/zip)",
        f"{site.url}/big": "it is over 5 MiB",
        f"{site.url}/to": "redirects more than 5 times",
        f"{site.url}/to?file:///etc/hostname": "not an http or https URL",
        f"http://me:pw@{site.host}/json": "without a user or password",
        f"{site.url}/json?{KEY}": "holds one of the user's keys",
        "": "not an http or https URL",
    }
    async with native_home.open(config=allowing(site)) as session:
        results = await session.use(*(call("webfetch", url=url) for url in expected))
    for result, words in zip(results, expected.values(), strict=True):
        assert words in result.text
    assert [result.is_error for result in results] == [False] * 2 + [True] * 10


async def test_a_private_address_is_refused_directly_and_after_a_redirect(native_home, site):
    with Site() as closed:
        urls = (f"{closed.url}/json", f"http://{closed.host}/", f"{site.url}/to?{closed.url}/json")
        async with native_home.open(config=allowing(site)) as session:
            results = await session.use(*(call("webfetch", url=url) for url in urls))
        assert closed.connections == []
    assert all(f"{closed.host} has a private address" in result.text for result in results)


async def test_each_host_needs_permission(native_home, site):
    with Site() as other:
        async with native_home.open(config=allowing(site, other), profile="standard") as session:
            await session.use(
                call("webfetch", url=f"{site.url}/json"), answers=[Answer("allow-always")]
            )
            (led_on,) = await session.use(
                call("webfetch", url=f"{site.url}/to?{other.url}/json"),
                answers=[Answer("reject-once")],
            )
        assert (led_on.is_error, other.connections) == (True, [])
    assert [a.ask.command for a in session.all(AskOpened)] == [
        f"webfetch {s.url}/json" for s in (site, other)
    ]
    async with native_home.open(config=allowing(site), profile="read-only") as session:
        assert "read-only" in (await session.tool("webfetch", url=f"{site.url}/json")).text


@pytest.mark.parametrize(
    ("addresses", "expected"),
    [
        (
            "127.0.0.2 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 100.64.0.1 169.254.0.1 224.0.0.1",
            True,
        ),
        (
            "::1 :: fe80::1 fd00::1 fec0::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::a00:1",
            True,
        ),
        ("93.184.216.34 2606:2800::1 ::ffff:93.184.216.34 64:ff9b::5db8:d822", False),
    ],
)
def test_which_addresses_are_private(addresses, expected):
    assert [a for a in addresses.split() if is_private(ip_address(a)) != expected] == []


@pytest.mark.parametrize(
    ("listed", "addresses", "is_allowed"),
    [
        ("other.example", "93.184.216.34", True),
        ("other.example", "93.184.216.34 10.0.0.1", False),
        ("*.corp.example", "10.0.0.1", True),
        ("*", "127.0.0.1", False),
        ("*", "169.254.0.1", False),
        ("wiki.corp.example:443", "127.0.0.1", True),
    ],
)
def test_what_an_entry_of_allow_private_opens(listed, addresses, is_allowed):
    host, allowed = HostPattern("wiki.corp.example", 443), Network((HostPattern.parse(listed),))
    with nullcontext() if is_allowed else pytest.raises(ToolError):
        refuse_private(host, [*map(ip_address, addresses.split())], allowed)

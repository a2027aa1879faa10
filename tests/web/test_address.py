"""Which addresses `craze web` serves on, and which requests each lets in."""

from pathlib import Path

import pytest

from craze.errors import UsageError
from craze.web.address import checked_address

TLS = {"cert": Path("cert.pem"), "key": Path("key.pem")}
PROXY = {"url": "https://Box.example.net:443/"}


def address(host="127.0.0.1", port=2729, cert=None, key=None, url=None):
    return checked_address(host, port, cert, key, url)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ({"host": "192.0.2.7"}, "needs --cert and --key"),
        ({"host": "0.0.0.0", "url": "http://localhost:80"}, "needs --cert and --key"),
        ({"host": "::", **TLS}, "with --url"),
        ({"host": "box.example.net", **TLS}, "an IP address"),
        ({"cert": Path("cert.pem")}, "go together"),
        ({"port": 65536}, "from 0 to 65535"),
        ({"url": "http://box.example.net"}, "https://"),
        ({"url": "https://box.example.net/craze"}, "only a name and a port"),
        ({"url": "https://me:secret@box.example.net"}, "only a name and a port"),
        ({"url": "box.example.net"}, "an address such as"),
        ({"url": "https://box:port"}, "an address such as"),
    ],
)
def test_what_is_refused(flags, complaint):
    with pytest.raises(UsageError, match=complaint):
        address(**flags)


@pytest.mark.parametrize(
    ("flags", "host", "origin", "is_allowed"),
    [
        ({}, "127.0.0.1:2729", "http://127.0.0.1:2729", True),
        ({}, "localhost:9000", "http://localhost:9000", True),  # Through `ssh -L`.
        ({}, "127.0.0.1:2729", "http://127.0.0.1:3000", False),
        ({}, "127.0.0.1:2729", "null", False),
        ({}, "evil.example:2729", "http://evil.example:2729", False),
        ({}, "localhost.evil.example", "http://localhost.evil.example", False),
        (PROXY, "box.example.net", "https://box.example.net", True),
        (PROXY, "127.0.0.1:2729", "https://box.example.net", True),
        (PROXY, "box.example.net", "https://box.example.net:8443", False),
        (PROXY, "box.example.net", "http://box.example.net", False),
        ({"host": "192.0.2.7", **PROXY}, "192.0.2.7:2729", "http://192.0.2.7:2729", False),
        ({"host": "2001:db8::7", **TLS}, "[2001:db8::7]:2729", "https://[2001:db8::7]:2729", True),
    ],
)
def test_which_pages_may_connect(flags, host, origin, is_allowed):
    served = address(**flags)
    assert (served.allows_host(host) and served.allows_origin(origin, host)) == is_allowed

"""The hosts of `sandbox.network`: `example.org`, `*.example.org`, `localhost:5432` or `*`."""

import re
import socket

from protocol.frozen import frozen
from protocol.patterns import lazy_pattern

LOCALHOST = "localhost"
_LOOPBACK = (LOCALHOST, "127.0.0.1", "::1", "0.0.0.0")
_FORM = lazy_pattern(
    r"(?:\[(?P<v6>[0-9a-f:.]{2,45})\]|(?P<name>\*|(?:\*\.)?[a-z0-9_][a-z0-9_.-]{0,252}))"
    r"(?::(?P<port>[0-9]{1,5}))?"
)


@frozen
class HostPattern:
    name: str
    port: int = 0
    """0 stands for every port."""

    @classmethod
    def parse(cls, text: str) -> "HostPattern":
        """Parse one entry, or raise `ValueError`. Every loopback address becomes `localhost`."""
        found = _FORM.fullmatch(text.lower())
        if not (found and 0 < int(found["port"] or 1) < 65536 and _is_ipv6(found["v6"] or "::")):
            raise ValueError("a host is written as example.org, *.example.org or localhost:5432")
        name = found["v6"] or found["name"].removesuffix(".")
        return cls(LOCALHOST if name in _LOOPBACK else name, int(found["port"] or 0))

    def matches(self, wanted: "HostPattern") -> bool:
        is_under = self.name.startswith("*") and wanted.name.endswith(self.name[1:])
        return self.port in (0, wanted.port) and (is_under or self.name == wanted.name)

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{name}:{self.port}" if self.port else name


def host_of_url(url: str) -> HostPattern | None:
    """The host and port of an `http` or `https` URL, or None if it is not one."""
    found = re.match(r"(https?)://(?:[^/?#@]*@)?([^/?#*]+)(?:[/?#]|$)", url, re.IGNORECASE)
    try:
        host = HostPattern.parse(found[2] if found else "")
    except ValueError:
        return None
    return HostPattern(host.name, host.port or (443 if url.lower().startswith("https") else 80))


def _is_ipv6(text: str) -> bool:
    try:
        return bool(socket.inet_pton(socket.AF_INET6, text))
    except OSError:
        return False

"""Where the server listens and where browsers find it, and which requests that allows.

The check of `Host` stops a site that has pointed its own name at this machine. The check of
`Origin` stops a page from anywhere else, another port of this machine included.
"""

import ipaddress
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from craze.errors import UsageError
from craze.system.http import is_loopback
from protocol.frozen import frozen

_DEFAULT_PORTS = {"http": 80, "https": 443}
# Any port will do, since `ssh -L` may forward from another.
_LOOPBACK_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:[0-9]{1,5})?")
_NAME = re.compile(r"[a-z0-9_.-]+|[0-9a-f:]+")


@frozen(kw_only=True)
class WebAddress:
    host: str
    port: int
    cert: Path | None = None
    key: Path | None = None
    public_url: str = ""
    """The origin that browsers use, if it is not the one that the server listens on."""

    @property
    def scheme(self) -> str:
        return "https" if self.cert else "http"

    @property
    def local_url(self) -> str:
        return _origin(self.scheme, self.host, self.port)

    @property
    def url(self) -> str:
        return self.public_url or self.local_url

    def url_behind(self, origin: str) -> str:
        """Which of this server's addresses an allowed page has reached, tunnels aside."""
        return self.url if origin == self.url else self.local_url

    def allows_host(self, host: str) -> bool:
        own = (urlsplit(self.url).netloc, urlsplit(self.local_url).netloc)
        return host.lower() in own or _LOOPBACK_HOST.fullmatch(host.lower()) is not None

    def allows_origin(self, origin: str, host: str) -> bool:
        """Whether `origin` is this server's own page. A proxy may have rewritten `host`."""
        is_direct = _LOOPBACK_HOST.fullmatch(host) and origin == f"{self.scheme}://{host}"
        return origin == self.url or bool(is_direct)


def checked_address(
    host: str, port: int, cert: Path | None, key: Path | None, url: str | None
) -> WebAddress:
    """The address that the flags ask for. Raises `UsageError` if a token would travel in clear."""
    try:
        ip = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host.strip("[]"))
    except ValueError:
        raise UsageError("--host must be an IP address; give the name with --url") from None
    if not 0 <= port <= 65535:
        raise UsageError("--port must be from 0 to 65535")
    if (cert is None) != (key is None):
        raise UsageError("--cert and --key go together")
    public_url = "" if url is None else _public_origin(url)
    if not (ip.is_loopback or cert or public_url.startswith("https:")):
        raise UsageError(
            f"{ip} is not loopback, so it needs --cert and --key, or the https --url of your proxy"
        )
    if ip.is_unspecified and not public_url:
        raise UsageError(f"with --host {ip}, give the address that browsers use with --url")
    return WebAddress(host=str(ip), port=port, cert=cert, key=key, public_url=public_url)


def _public_origin(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        name = (parts.hostname or "").encode("idna").decode()
        if parts.scheme in _DEFAULT_PORTS and _NAME.fullmatch(name):
            if parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc:
                # Whatever else is served from that origin could read a device's token.
                raise UsageError("--url takes only a name and a port, which craze needs to itself")
            if parts.scheme == "http" and not is_loopback(url):
                raise UsageError("--url must start with https://, unless it is loopback")
            return _origin(parts.scheme, name, parts.port)
    raise UsageError("--url must be an address such as https://box.example.net")


def _origin(scheme: str, host: str, port: int | None) -> str:
    """An origin as a browser writes it."""
    name = f"[{host}]" if ":" in host else host
    return f"{scheme}://{name}" + ("" if port in (None, _DEFAULT_PORTS[scheme]) else f":{port}")

"""The rules for a model API's address, and for the variables that point one at a test server."""

import ipaddress
from collections.abc import Mapping
from urllib.parse import SplitResult, urlsplit

from craze.errors import Failure


def split_base(url: str) -> SplitResult | None:
    """Split an http or https URL. None unless it has a host, and no user, query or fragment."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            return None
    except ValueError:
        return None
    is_plain = url.isprintable() and not set(url) & set(" ?#") and "@" not in parts.netloc
    return parts if is_plain else None


def is_loopback_ip(host: str | None) -> bool:
    """Whether `host` is a loopback IP address. A name is not, since it can resolve to anything."""
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def fixed_address(
    real: str, variable: str, environ: Mapping[str, str], *, takes_path: bool = True
) -> str:
    """The address of a service: `real`, unless `variable` names a test server on loopback.

    A bad value raises `Failure`, so that a test never reaches the real service by mistake.
    """
    if not (override := environ.get(variable)):
        return real
    parts = split_base(override)
    if not parts or parts.scheme != "http" or not is_loopback_ip(parts.hostname):
        raise Failure(
            f"{variable} must be an http URL on a loopback IP address, "
            "with no user, query or fragment"
        )
    if parts.path.strip("/") and not takes_path:
        raise Failure(f"{variable} must have no path")
    return override.rstrip("/")

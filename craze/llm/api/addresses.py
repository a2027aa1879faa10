"""Which addresses may be sent a key, and the loopback stand-ins that tests give fixed ones."""

import ipaddress
from collections.abc import Mapping
from urllib.parse import SplitResult, urlsplit

from craze.errors import Failure


def split_base(url: str) -> SplitResult | None:
    """The parts of an http or https address that has a host and no user, query or fragment."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            return None
    except ValueError:
        return None
    is_plain = url.isprintable() and not set(url) & set(" ?#") and "@" not in parts.netloc
    return parts if is_plain else None


def is_loopback(host: str | None) -> bool:
    """Only an IP literal counts, since a name can be made to lead anywhere."""
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def fixed_address(
    real: str, variable: str, environ: Mapping[str, str], *, takes_path: bool = True
) -> str:
    """`real`, or what `variable` holds. A wrong value never falls through to the real service."""
    if not (stand_in := environ.get(variable)):
        return real
    parts = split_base(stand_in)
    if not parts or parts.scheme != "http" or not is_loopback(parts.hostname):
        raise Failure(
            f"{variable} must be an http URL on a loopback IP address, "
            "with no user, query or fragment"
        )
    if parts.path.strip("/") and not takes_path:
        raise Failure(f"{variable} must have no path")
    return stand_in.rstrip("/")

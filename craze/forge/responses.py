"""What a forge's status and headers mean. No I/O."""

import math
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from craze.errors import Failure
from craze.forge.errors import Missing, Rejected, Revoked, Unavailable
from craze.system.terminal_text import row_text
from protocol.codec import DecodeError, decode
from protocol.frozen import frozen

_UNSTATED_SECONDS = 60
_LONGEST_SECONDS = 3600


@frozen
class HttpResponse:
    status: int
    headers: Mapping[str, str]
    """With names in lower case."""
    body: bytes = b""


@frozen
class _Complaint:
    message: str = ""
    errors: tuple[object, ...] = ()
    """GitHub's message for a 422 is only "Validation Failed". These say why."""


def rate_limit(reply: HttpResponse, now: float) -> float | None:
    """The seconds to wait, if a rate limit turned the request away."""
    if reply.status == 422 and "submitted too quickly" in _message(reply):
        return _UNSTATED_SECONDS  # GitHub's limit on making comments and pull requests.
    if reply.status not in (403, 429):
        return None
    if asked := _retry_after(reply, now):
        return asked
    if reply.headers.get("x-ratelimit-remaining") == "0":
        return _bounded(_number(reply.headers.get("x-ratelimit-reset", "")) - now)
    is_limit = reply.status == 429 or "rate limit" in _message(reply).lower()
    return _UNSTATED_SECONDS if is_limit else None


def failure_of(reply: HttpResponse, now: float, secret: str) -> Failure:
    said = row_text(_message(reply).replace(secret, "[token]"))
    detail = f"{reply.status}: {said}" if said else str(reply.status)
    if (seconds := rate_limit(reply, now)) is not None:
        return Unavailable(f"the forge's rate limit is used up for {math.ceil(seconds)} s", seconds)
    if reply.status in (401, 403):
        return Revoked(f"the forge refused the token ({detail})")
    if reply.status in (404, 410):
        return Missing(f"the forge has no such thing ({detail})")
    if reply.status >= 500 or reply.status == 408:
        return Unavailable(f"the forge failed ({detail})", _retry_after(reply, now))
    if 300 <= reply.status < 400:
        return Rejected("the forge redirects elsewhere: connect with the repository's new address")
    return Rejected(f"the forge refused ({detail})")


def _retry_after(reply: HttpResponse, now: float) -> float:
    if not (value := reply.headers.get("retry-after", "")):
        return 0
    with suppress(ValueError, OverflowError):
        return _bounded(parsedate_to_datetime(value).timestamp() - now)
    return _bounded(_number(value))


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _bounded(seconds: float) -> float:
    return _UNSTATED_SECONDS if math.isnan(seconds) else min(max(seconds, 1), _LONGEST_SECONDS)


def _message(reply: HttpResponse) -> str:
    try:
        complaint = decode(_Complaint, reply.body)
    except DecodeError:
        return ""
    causes = (each.get("message") if isinstance(each, dict) else each for each in complaint.errors)
    return ": ".join(
        each for each in (complaint.message, *causes) if each and isinstance(each, str)
    )

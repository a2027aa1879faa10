"""The errors of a forge, and the rules that turn an HTTP response into one. No I/O.

The error's class tells the caller whether to try again, to give up on the request, or to stop.
"""

import math
from contextlib import suppress
from email.utils import parsedate_to_datetime

from craze.errors import Failure
from craze.system.http import HttpResponse
from craze.system.terminal_text import row_text
from protocol.codec import DecodeError, decode
from protocol.frozen import frozen

_DEFAULT_WAIT_SECONDS = 60
_MAX_WAIT_SECONDS = 3600


class Unavailable(Failure):
    """The request may work later. A write that fails in this way may still have been made."""

    def __init__(self, text: str, retry_after: float = 0) -> None:
        super().__init__(text)
        self.retry_after = retry_after


class Rejected(Failure):
    """The forge understood the request and refused it. Trying again would not help."""


class Missing(Rejected):
    """There is no such thing, or it is hidden from this token."""


class Revoked(Failure):
    """The forge refused the token, with a 401 or a 403 that is no rate limit. Stop using it."""


class Forbidden(Revoked):
    """A 403. A caller that can do without the answer may go on using the token."""


@frozen
class _ErrorBody:
    message: str = ""
    errors: tuple[object, ...] = ()
    """GitHub's message for a 422 is only "Validation Failed". These say why."""


def rate_limit_wait(reply: HttpResponse, now: float) -> float | None:
    """The seconds to wait if `reply` is a rate limit, or else None."""
    if reply.status == 422 and "submitted too quickly" in _message(reply):
        return _DEFAULT_WAIT_SECONDS  # GitHub limits new comments and pull requests this way.
    if reply.status not in (403, 429):
        return None
    if asked := _retry_after(reply, now):
        return asked
    if reply.headers.get("x-ratelimit-remaining") == "0":
        return _clamp_wait(_number(reply.headers.get("x-ratelimit-reset", "")) - now)
    is_limit = reply.status == 429 or "rate limit" in _message(reply).lower()
    return _DEFAULT_WAIT_SECONDS if is_limit else None


def failure_of(reply: HttpResponse, now: float, secret: str) -> Failure:
    """The error for a response that is no success. The token, `secret`, is kept out of its text."""
    message = row_text(_message(reply).replace(secret, "[token]"))
    detail = f"{reply.status}: {message}" if message else str(reply.status)
    if (seconds := rate_limit_wait(reply, now)) is not None:
        return Unavailable(f"the forge's rate limit is used up for {math.ceil(seconds)} s", seconds)
    if reply.status == 403 and "is locked" in message:  # One issue is, and the token is good.
        return Rejected(f"the forge refused ({detail})")
    if reply.status in (401, 403):
        kind = Revoked if reply.status == 401 else Forbidden
        return kind(f"the forge refused the token ({detail})")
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
        return _clamp_wait(parsedate_to_datetime(value).timestamp() - now)
    return _clamp_wait(_number(value))


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _clamp_wait(seconds: float) -> float:
    return _DEFAULT_WAIT_SECONDS if math.isnan(seconds) else min(max(seconds, 1), _MAX_WAIT_SECONDS)


def _message(reply: HttpResponse) -> str:
    try:
        body = decode(_ErrorBody, reply.body)
    except DecodeError:
        return ""
    causes = map(_cause, body.errors)
    return ": ".join(each for each in (body.message, *causes) if each and isinstance(each, str))


def _cause(error: object) -> object:
    """GitHub words only some causes. The others are a field and a code, as `head` and `invalid`."""
    if not isinstance(error, dict):
        return error
    return error.get("message") or (error.get("field") and f"{error['field']} {error.get('code')}")

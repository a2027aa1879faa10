"""Turns a service's error, in any of the shapes that servers use, into a `ModelError`. No I/O."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from craze.llm.api.interface import ApiTarget
from craze.llm.api.messages import ErrorKind, ModelError
from craze.system.terminal_text import strip_controls
from protocol.text import truncate_bytes

USAGE_LIMIT = "subscription_sharing_usage_limit_exceeded"
_MESSAGE_BYTES = 500
_LONGEST_WAIT = 31 * 86_400

_STATUS_OF = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "model_not_found": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "insufficient_quota": 429,
    USAGE_LIMIT: 429,
    "api_error": 500,
    "server_error": 500,
    "overloaded_error": 529,
}
_QUOTA_CODES = {"insufficient_quota", "usage_limit_reached", "billing_error", USAGE_LIMIT}
_TRANSIENT_CODES = {
    "subscription_sharing_usage_unavailable",
    "subscription_sharing_user_unavailable",
}
_OVERFLOW_WORDINGS = (
    r"context[_ ](length|window)[_ ]exceeded",  # OpenAI, LiteLLM, Z.AI
    r"(prompt|input) (is )?too long",  # Anthropic, Z.AI, Ollama, Bedrock
    r"maximum (context|prompt|allowed input) length",  # vLLM, OpenRouter, Mistral, xAI
    r"exceeds?[_ ](the )?(available )?context[_ ](window|size|limit|length)",  # llama.cpp, Ollama
    r"(greater|longer) than the (model'?s )?context length",  # LM Studio, Together
    r"context (window exceeds limit|the overflows)|configured context size",  # MiniMax, LM Studio
    r"(input|prompt) token count.{0,60}exceeds",  # Google, Copilot
    r"prompt exceeds max length|range of input length",  # Z.AI in China, Alibaba
    r"reduce the length of the messages",  # Groq, Cerebras
    r"exceeded model token limit|request_too_large|decoded body exceeds",  # Kimi, gateways
)
_OVERFLOW = re.compile("|".join(_OVERFLOW_WORDINGS), re.IGNORECASE)
_ZAI_OVERFLOW = "1261"
_DESCRIPTIONS: Mapping[ErrorKind, str] = {
    "auth": "refused the credentials",
    "quota": "has no quota left",
    "rate_limit": "is limiting requests",
    "overflow": "found the conversation too large",
    "not_found": "does not know the model or the address",
    "bad_request": "refused the request",
    "server": "failed",
}


class ApiErrorBody(Exception):
    """A service's error: a response's body, or an event in a stream, which has no HTTP status."""

    def __init__(
        self, document: object, status: int = 0, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__()
        self.details = _details(document)
        self.headers = headers or {}
        self.code, self.type = (_text(self.details.get(name)) for name in ("code", "type"))
        self.message = _message(self.details)
        numeric = int(self.code) if re.fullmatch("[45][0-9][0-9]", self.code) else 0
        self.status = status or numeric or _STATUS_OF.get(self.code) or _STATUS_OF.get(self.type, 0)


def model_error(
    error_body: ApiErrorBody, target: ApiTarget, *, now: float, redact: Callable[[str], str]
) -> ModelError:
    """Classify the error and describe it in one line, passing its text through `redact`."""
    kind, status = _kind(error_body), error_body.status
    # A 401's message is not shown: it often quotes part of the key, which redaction would miss.
    detail = target.key_advice if status == 401 else error_body.message or error_body.code
    detail = truncate_bytes(
        " ".join(redact(strip_controls(redact(detail))).split()), _MESSAGE_BYTES
    )
    summary = f"{target.service} {_DESCRIPTIONS[kind]}" + (f" (HTTP {status})" if status else "")
    return ModelError(
        f"{summary}: {detail}" if detail else summary,
        kind,
        status=status,
        code=error_body.code if error_body.code in _QUOTA_CODES else "",
        retryable=_is_retryable(error_body, kind, target),
        resets_in=_resets_in(error_body, now)
        if kind in ("rate_limit", "quota", "server")
        else None,
    )


def _details(document: object) -> Mapping[str, object]:
    if isinstance(document, list) and document:
        return _details(document[0])
    if not isinstance(document, dict):
        return {"message": document}
    inner = document.get("error") or document.get("errors") or document.get("detail")
    if isinstance(inner, str) and _text(document.get("message")):  # `error` is only a title.
        return document
    return _details(inner) if inner else document


def _message(details: Mapping[str, object]) -> str:
    """The error's words. A gateway keeps those of the service behind it in `metadata.raw`."""
    said, metadata = details.get("message") or details.get("msg"), details.get("metadata")
    if isinstance(said, dict | list):
        return _message(_details(said))
    raw = _text(metadata.get("raw")) if isinstance(metadata, dict) else ""
    return ": ".join(filter(None, (_text(said), raw)))


def _text(value: object) -> str:
    return str(value) if isinstance(value, str | int) else ""


def _kind(error_body: ApiErrorBody) -> ErrorKind:
    status, names = error_body.status, {error_body.code, error_body.type}
    # A limit on tokens per minute can be worded like an overflow, but passes by itself.
    says_so = status != 429 and _OVERFLOW.search(" ".join((*names, error_body.message)))
    if status == 413 or says_so or _ZAI_OVERFLOW in names:
        return "overflow"
    if names & _TRANSIENT_CODES:
        return "server"
    if status == 402 or names & _QUOTA_CODES:
        return "quota"
    if status in (401, 403):
        return "auth"
    if status == 404:
        return "not_found"
    if status == 429:
        return "rate_limit"
    return "server" if status in (0, 408, 409) or status >= 500 else "bad_request"


def _is_retryable(error_body: ApiErrorBody, kind: ErrorKind, target: ApiTarget) -> bool:
    if kind in ("overflow", "quota", "auth"):
        return False
    if target.driver == "chatgpt":
        return kind == "server"
    if (advice := error_body.headers.get("x-should-retry")) in ("true", "false"):
        return advice == "true"
    return kind in ("rate_limit", "server")


def _resets_in(error_body: ApiErrorBody, now: float) -> float | None:
    """The seconds until the service takes requests again, from the first hint that is plausible."""
    headers, details = error_body.headers, error_body.details
    limit_resets = headers.get("x-ratelimit-reset") if error_body.status == 429 else None
    waits = (
        _number(headers.get("retry-after-ms")) / 1000,
        _number(headers.get("retry-after")),
        _date(headers.get("retry-after", "")) - now,
        _number(details.get("resets_in_seconds")),
        _unix_time(details.get("resets_at")) - now,
        _unix_time(limit_resets) - now,
    )
    return next((max(wait, 0) for wait in waits if abs(wait) <= _LONGEST_WAIT), None)


def _number(value: object) -> float:
    with suppress(ValueError, OverflowError):
        if isinstance(value, str | int | float):
            return float(value)
    return math.nan


def _unix_time(value: object) -> float:
    number = _number(value)
    return number / 1000 if number > 1e11 else number  # Some services count in milliseconds.


def _date(text: str) -> float:
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(text).timestamp()
    return math.nan

"""The calls to ChatGPT's sign-in service.

An error names a known OAuth code at most. The service's own text is never quoted.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import field
from typing import TypeVar
from urllib.parse import urlencode

from craze.errors import Failure
from craze.llm.api.addresses import fixed_address
from craze.llm.auth.account import OAuthTokens
from craze.llm.auth.key_rules import key_fault
from craze.system.http import HttpClient, HttpFailed
from protocol import codec, json_text
from protocol.frozen import frozen
from protocol.text import MIB
from protocol.times import parse_time

T = TypeVar("T")
RESOURCE = "https://api.openai.com/v1"
PLAN_SCOPE = "chatgpt.tokens.use.direct"
SCOPES = f"openid profile email offline_access resource.invoke {PLAN_SCOPE}"
STEP_SECONDS = 30
_REPLY_BYTES = 8 * MIB
_FORM_TYPE = "application/x-www-form-urlencoded"
_LOG_CLASSES = {"too_large": "bad_reply", "unsendable": "config"}
"""The sign-in log's names for the causes of `HttpFailed` that it does not have itself."""
SPENT_GRANT = frozenset(
    {
        "invalid_grant",
        "invalid_refresh_token",
        "token_expired",
        "refresh_token_expired",
        "refresh_token_invalidated",
        "refresh_token_reused",
        "invalid_client",
    }
)
"""The OAuth errors after which a refresh token will never work again."""
OAUTH_CODES = SPENT_GRANT | {
    "access_denied",
    "consent_required",
    "interaction_required",
    "invalid_request",
    "invalid_scope",
    "invalid_target",
    "login_required",
    "server_error",
    "temporarily_unavailable",
    "unauthorized_client",
    "unsupported_grant_type",
    "unsupported_response_type",
}


class StepFailed(Failure):
    """A step of a sign-in, a renewal or a download failed. `kind` is its class in the log."""

    def __init__(
        self, step: str, kind: str, why: str, *, status: int = 0, code: str = "", check: str = ""
    ) -> None:
        super().__init__(f"{step}: {why}")
        self.step, self.kind, self.why = step, kind, why
        self.status, self.code, self.check = status, code, check


@frozen
class TokenGrant:
    SNAKE_CASE = True
    access_token: str = field(repr=False)
    refresh_token: str = field(default="", repr=False)
    id_token: str = field(default="", repr=False)
    expires_in: float = 3600
    scope: str | None = None
    earliest_refresh_at: object = None

    def tokens(self, subject: str, scopes: tuple[str, ...]) -> OAuthTokens:
        return OAuthTokens(
            access_token=self.access_token,
            refresh_token=self.refresh_token,
            expires_at=time.time() + self.expires_in,
            earliest_refresh_at=_unix_time(self.earliest_refresh_at),
            scopes=scopes if self.scope is None else tuple(self.scope.split()),
            subject=subject,
        )


@frozen
class _Discovery:
    SNAKE_CASE = True
    jwks_uri: str = ""
    revocation_endpoint: str = ""


class Issuer:
    """The client for the sign-in service. Each method raises `StepFailed`."""

    def __init__(self, http: HttpClient, environ: Mapping[str, str]) -> None:
        self._http = http
        self.url = fixed_address(
            "https://auth.openai.com", "CRAZE_TEST_CHATGPT_ISSUER", environ, takes_path=False
        )

    async def grant(self, step: str, form: Mapping[str, str]) -> TokenGrant:
        """Trade a code or a refresh token for new tokens."""
        url, form = f"{self.url}/api/accounts/oauth/token", {**form, "resource": RESOURCE}
        grant = decode_reply(step, TokenGrant, await fetch_json(self._http, step, url, form=form))
        if any(map(key_fault, (grant.access_token, grant.refresh_token or grant.access_token))):
            raise StepFailed(step, "bad_reply", "the reply holds a token that cannot be used")
        return grant

    async def signing_keys(self) -> object:
        return await fetch_json(
            self._http, "jwks", self._on_own_origin((await self._discover()).jwks_uri)
        )

    async def revoke(self, refresh_token: str, client_id: str) -> None:
        form = {"token": refresh_token, "token_type_hint": "refresh_token", "client_id": client_id}
        url = self._on_own_origin((await self._discover()).revocation_endpoint)
        await fetch_json(self._http, "revoke", url, form=form)

    async def _discover(self) -> _Discovery:
        url = f"{self.url}/.well-known/openid-configuration"
        return decode_reply("discovery", _Discovery, await fetch_json(self._http, "discovery", url))

    def _on_own_origin(self, url: str) -> str:
        if not url.startswith(f"{self.url}/"):
            raise StepFailed("discovery", "bad_reply", "it names no endpoint on its own origin")
        return url


async def fetch_json(
    http: HttpClient,
    step: str,
    url: str,
    *,
    form: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
) -> object:
    """GET `url`, or POST a `form`, and return the JSON of a 200. Raises `StepFailed`."""
    headers, body = {"accept": "application/json", **(headers or {})}, None
    if form:
        headers, body = {**headers, "content-type": _FORM_TYPE}, urlencode(form).encode()
    try:
        method = "POST" if form else "GET"
        response = await http.fetch(
            method, url, headers, body, within=STEP_SECONDS, limit=_REPLY_BYTES
        )
    except HttpFailed as error:
        raise StepFailed(step, _LOG_CLASSES.get(error.cause, error.cause), str(error)) from None
    document = None
    with suppress(ValueError):
        document = json_text.loads(response.body)
    if 300 <= response.status < 400:
        raise StepFailed(
            step, "http_redirect", f"HTTP {response.status}, which craze does not follow"
        )
    if response.status != 200:
        code = _oauth_code(document)
        why = f"HTTP {response.status}" + (f" ({code})" if code in OAUTH_CODES else "")
        raise StepFailed(step, "refused", why, status=response.status, code=code)
    return document


def decode_reply(step: str, kind: type[T], document: object) -> T:
    """Decode a reply's JSON as `kind`. Raises `StepFailed`."""
    try:
        return codec.from_json(kind, document)
    except codec.DecodeError:
        raise StepFailed(step, "bad_reply", "the reply is not what the service promises") from None


def known_code(code: object) -> str:
    """`code` if it is a standard OAuth error, which is safe to show, or else `unrecognised`."""
    return code if isinstance(code, str) and code in OAUTH_CODES else "unrecognised"


def _oauth_code(document: object) -> str:
    match document:
        case {"error": {"code": code}} | {"error": code} | {"code": code}:
            return known_code(code)
        case _:
            return known_code(None)


def _unix_time(moment: object) -> float:
    with suppress(ValueError):
        if isinstance(moment, str):
            return parse_time(moment)
    return moment if isinstance(moment, int | float) else 0

"""The OAuth protocol of one sign-in: the address to visit, and trading its code for tokens."""

import base64
import hashlib
import secrets
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from urllib.parse import quote, urlencode

from craze.llm.auth.account import Account, ClientRegistration, OAuthTokens
from craze.llm.auth.issuer import (
    PLAN_SCOPE,
    RESOURCE,
    SCOPES,
    Issuer,
    StepFailed,
    known_code,
)
from craze.llm.auth.renewal import LOCK_SECONDS, forget_client
from craze.store.private_records import NotSaved
from craze.system.files import os_error_text, read_text, replace_file
from craze.system.locks import LockFailed, take_lock

_UNREGISTERED = "dynamic_agent_client"


class Declined(StepFailed):
    def __init__(self) -> None:
        why = "the sign-in was declined in the browser"
        super().__init__("authorize", "refused", why, code="access_denied")


class SignedIn(NamedTuple):
    who: str
    plan_usage: bool
    shows_notice: bool
    """True the first time that the account signs in with plan usage."""


@dataclass(frozen=True, repr=False)
class Authorization:
    """One authorization request, with its one-time `state`, `nonce` and PKCE `verifier`."""

    issuer: Issuer
    account: Account
    registration: ClientRegistration
    host_id: str
    redirect_uri: str
    state: str = field(default_factory=secrets.token_urlsafe)
    nonce: str = field(default_factory=secrets.token_urlsafe)
    verifier: str = field(default_factory=secrets.token_urlsafe)

    @property
    def address(self) -> str:
        """The URL that the user opens in a browser."""
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest())
        is_plan_off = self.registration.client_id and not self.registration.plan_usage
        query = {
            "client_id": self.registration.client_id or _UNREGISTERED,
            "agent_name_hint": "" if self.registration.client_id else "craze",
            "login_hint": self.registration.email if self.registration.client_id else "",
            "prompt": "consent" if is_plan_off else "",
            "response_type": "code",
            "redirect_uri": self.redirect_uri,
            "resource": RESOURCE,
            "scope": SCOPES,
            "state": self.state,
            "nonce": self.nonce,
            "code_challenge": challenge.decode().rstrip("="),
            "code_challenge_method": "S256",
            "ext_agent_host_id": self.host_id,
        }
        given = {name: value for name, value in query.items() if value}
        return f"{self.issuer.url}/api/accounts/authorize?{urlencode(given, quote_via=quote)}"

    async def redeem(self, query: Mapping[str, str]) -> SignedIn:
        """Turn a redirect with the right `state` into stored tokens. Raises `StepFailed`."""
        try:
            return await self._install(*await self._exchange(query))
        except (NotSaved, LockFailed) as error:
            raise StepFailed("install", "filesystem", str(error)) from None
        except StepFailed as error:
            if error.code == "invalid_client" and self.registration.client_id:
                with (
                    suppress(NotSaved, LockFailed),
                    await take_lock(self.account.lock_path, within=1),
                ):
                    forget_client(self.account)
            raise

    async def _exchange(self, query: Mapping[str, str]) -> tuple[ClientRegistration, OAuthTokens]:
        from craze.llm.auth.id_token import verify

        client_id = self._client_id(query)
        form = {
            "grant_type": "authorization_code",
            "client_id": client_id,
            "code": query["code"],
            "code_verifier": self.verifier,
            "redirect_uri": self.redirect_uri,
        }
        grant = await self.issuer.grant("exchange", form)
        keys = await self.issuer.signing_keys()
        subject, email = verify(
            grant.id_token, keys, issuer=self.issuer.url, client_id=client_id, nonce=self.nonce
        )
        tokens = grant.tokens(subject, tuple(query.get("scope", SCOPES).split()))
        has_plan = PLAN_SCOPE in tokens.scopes
        if has_plan and not tokens.refresh_token:
            raise StepFailed("exchange", "bad_reply", "the reply holds no refresh token")
        registered = ClientRegistration(
            client_id=client_id, subject=subject, email=email, plan_usage=has_plan
        )
        return registered, tokens

    def _client_id(self, query: Mapping[str, str]) -> str:
        """Check the redirect, and return the id of the client that its code was issued to."""
        if query.get("error") == "access_denied":
            raise Declined
        if "error" in query:
            code = known_code(query["error"])
            raise StepFailed("authorize", "refused", f"ChatGPT refused ({code})", code=code)
        client_id = query.get("client_id", self.registration.client_id)
        if "code" not in query:
            raise StepFailed("redirect", "bad_redirect", "it holds no code")
        if client_id in ("", _UNREGISTERED):
            raise StepFailed("redirect", "bad_redirect", "it holds no client id")
        if self.registration.client_id not in ("", client_id):
            raise StepFailed("redirect", "bad_redirect", "it names another client")
        return client_id

    async def _install(self, new: ClientRegistration, tokens: OAuthTokens) -> SignedIn:
        with await take_lock(self.account.lock_path, within=LOCK_SECONDS):
            old = self.account.registration()
            if old.subject not in ("", new.subject):
                why = (
                    "craze is registered with another ChatGPT account; to change accounts, "
                    f"sign out and delete {self.account.registration_path}"
                )
                raise StepFailed("id_token", "id_token", why, check="subject")
            notice_shown = old.notice_shown or new.plan_usage
            self.account.save_registration(replace(new, notice_shown=notice_shown, rest=old.rest))
            if new.plan_usage:
                self.account.save_tokens(tokens)
            else:
                self.account.delete_tokens()
        return SignedIn(new.who, new.plan_usage, notice_shown and not old.notice_shown)


async def host_id(account: Account) -> str:
    """Read or create the id by which ChatGPT knows this craze directory. Raises `StepFailed`."""
    path = account.host_id_path
    try:
        with await take_lock(account.lock_path, within=LOCK_SECONDS):
            with suppress(FileNotFoundError, ValueError):
                return uuid.UUID(read_text(path).strip()).urn
            made = uuid.uuid4().urn
            replace_file(path, f"{made}\n".encode())
            return made
    except LockFailed as error:
        raise StepFailed("begin", "filesystem", str(error)) from None
    except OSError as error:
        raise StepFailed(
            "begin", "filesystem", f"cannot use {path}: {os_error_text(error)}"
        ) from None

"""Keeping the ChatGPT access token fresh, and ending the sign-in.

A refresh token works once, and a second use ends the sign-in. So a process renews only under the
lock, after reading the file again, and nothing may interrupt it between the request and the write.
"""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Literal

import trio

from craze.llm.auth.account import Account, OAuthTokens
from craze.llm.auth.issuer import SPENT_GRANT, STEP_SECONDS, Issuer, StepFailed
from craze.store.private_records import NotSaved
from craze.system.locks import LockFailed, take_lock

LOCK_SECONDS = 3 * STEP_SECONDS
_MARGIN_SECONDS = 300
_REVOKE_SECONDS = 10
_AGAIN = "run craze auth login chatgpt"


def is_due(tokens: OAuthTokens, now: float) -> bool:
    """Whether the access token has expired, or soon will and may already be renewed."""
    if now >= tokens.expires_at:
        return True
    return now >= max(tokens.expires_at - _MARGIN_SECONDS, tokens.earliest_refresh_at)


async def working_tokens(account: Account, issuer: Issuer, *, rejected: str = "") -> OAuthTokens:
    """Return tokens that work, renewing them if need be. Raises `StepFailed`.

    `rejected` is an access token that has just got a 401.
    """
    seen = _saved_tokens(account)
    if seen.access_token != rejected and not is_due(seen, time.time()):
        return seen
    try:
        return await _renew_under_lock(account, issuer, seen)
    except StepFailed:
        still_works = seen.access_token != rejected and time.time() < seen.expires_at
        if still_works and account.has_tokens():
            return seen
        raise


async def sign_out(account: Account, issuer: Issuer) -> Literal["revoked", "unconfirmed", "none"]:
    """Delete the tokens, then ask the service to revoke them. The registration stays."""
    if not account.has_tokens():
        return "none"
    with await take_lock(account.lock_path, within=LOCK_SECONDS):
        tokens = account.tokens()
        account.delete_tokens()
    with trio.move_on_after(_REVOKE_SECONDS), suppress(StepFailed):
        if tokens:
            await issuer.revoke(tokens.refresh_token, account.registration().client_id)
            return "revoked"
    return "unconfirmed"


def forget_client(account: Account) -> None:
    """Drop a client id that the service no longer knows, so the next sign-in registers again."""
    account.save_registration(replace(account.registration(), client_id=""))


def _saved_tokens(account: Account) -> OAuthTokens:
    if (tokens := account.tokens()) is None:
        raise StepFailed("refresh", "signed_out", f"not signed in to ChatGPT; {_AGAIN}")
    return tokens


async def _renew_under_lock(account: Account, issuer: Issuer, seen: OAuthTokens) -> OAuthTokens:
    try:
        with await take_lock(account.lock_path, within=LOCK_SECONDS):
            current = _saved_tokens(account)
            if current != seen and time.time() < current.expires_at:
                return current
            with trio.CancelScope(shield=True):
                await _refresh(account, issuer, current)
            return _saved_tokens(account)
    except (NotSaved, LockFailed) as error:
        raise StepFailed("refresh", "filesystem", str(error)) from None


async def _refresh(account: Account, issuer: Issuer, old: OAuthTokens) -> None:
    form = {
        "grant_type": "refresh_token",
        "client_id": account.registration().client_id,
        "refresh_token": old.refresh_token,
    }
    try:
        grant = await issuer.grant("refresh", form)
    except StepFailed as error:
        if not (400 <= error.status < 500 and error.code in SPENT_GRANT):
            raise
        account.delete_tokens()
        if error.code == "invalid_client":
            forget_client(account)
        why = f"the ChatGPT sign-in has ended ({error.code}); {_AGAIN}"
        raise StepFailed("refresh", "sign_in_again", why, status=error.status) from None
    new = grant.tokens(old.subject, old.scopes)
    new = replace(new, refresh_token=new.refresh_token or old.refresh_token, rest=old.rest)
    account.save_tokens(new)

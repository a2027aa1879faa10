"""The files that a ChatGPT sign-in leaves. Whoever changes them must hold `Account.lock_path`."""

import hashlib
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path

from craze.store.private_records import NotSaved, read_rebuildable, write_private
from craze.system.files import os_errors_as
from craze.system.terminal_text import row_text
from protocol.codec import leftovers
from protocol.frozen import frozen


@frozen(kw_only=True)
class ClientRegistration:
    """How ChatGPT knows this craze and its user. It holds no secret, and outlasts a sign-out."""

    SNAKE_CASE = True
    client_id: str = ""
    subject: str = ""
    email: str = ""
    plan_usage: bool = False
    notice_shown: bool = False
    rest: Mapping[str, object] = leftovers()

    @property
    def who(self) -> str:
        return row_text(self.email) or "an account with no email address"


@frozen(kw_only=True)
class OAuthTokens:
    """The tokens of a sign-in. Times are Unix seconds."""

    SNAKE_CASE = True
    access_token: str = field(repr=False)
    refresh_token: str = field(repr=False)
    expires_at: float
    earliest_refresh_at: float = 0
    scopes: tuple[str, ...] = ()
    subject: str = ""
    rest: Mapping[str, object] = leftovers()

    @property
    def secrets(self) -> frozenset[str]:
        return frozenset(filter(None, (self.access_token, self.refresh_token)))


class Account:
    """The one ChatGPT account of a native directory. Writing raises `NotSaved`."""

    def __init__(self, native_dir: Path) -> None:
        self.directory = native_dir / "auth"
        self.lock_path = self.directory / "chatgpt.json.lock"
        self.host_id_path = self.directory / "host-id"
        self.registration_path = self.directory / "chatgpt-client.json"
        self._tokens_path = self.directory / "chatgpt.json"

    def registration(self) -> ClientRegistration:
        return read_rebuildable(ClientRegistration, self.registration_path) or ClientRegistration()

    def tokens(self) -> OAuthTokens | None:
        return read_rebuildable(OAuthTokens, self._tokens_path)

    def has_tokens(self) -> bool:
        """Whether the file of tokens exists. It is not read."""
        try:
            return self._tokens_path.is_file()
        except OSError:
            return False

    def has_plan(self) -> bool:
        return self.has_tokens() and self.registration().plan_usage

    def is_plan_off(self) -> bool:
        """Whether the user signed in, but did not allow craze to use their plan."""
        registration = self.registration()
        return bool(registration.subject) and not registration.plan_usage

    def fingerprint(self) -> str:
        return fingerprint(self.registration().subject)

    def save_registration(self, registration: ClientRegistration) -> None:
        write_private(self.registration_path, registration)

    def save_tokens(self, tokens: OAuthTokens) -> None:
        write_private(self._tokens_path, tokens)

    def delete_tokens(self) -> None:
        with os_errors_as(f"cannot delete {self._tokens_path}", NotSaved):
            self._tokens_path.unlink(missing_ok=True)


def fingerprint(secret: str) -> str:
    """A short hash that ties a cached list to a key or an account, and reveals neither."""
    return hashlib.sha256(secret.encode()).hexdigest()[:12]

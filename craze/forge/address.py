"""The address of a repository on a forge, and the rules that a typed one must pass."""

import re
from typing import Literal, TypeAlias
from urllib.parse import urlsplit

from craze.errors import UsageError
from craze.store.ci_records import PullSource
from craze.system.http import is_loopback
from protocol.frozen import frozen

ForgeKind: TypeAlias = Literal["github", "gitea"]
GITHUB = "https://github.com"
_KINDS: dict[str, ForgeKind] = {"github": "github", "gitea": "gitea", "forgejo": "gitea"}
_REPOSITORY = re.compile(r"(?!\.+/)[\w.-]{1,100}/(?!\.+$)[\w.-]{1,100}", re.ASCII)
_URL = re.compile(r"https?://[\w.:\[\]-]+(/[\w.~%/-]*)?", re.ASCII)


@frozen
class ForgeAddress:
    kind: ForgeKind
    url: str
    repository: str

    @property
    def api(self) -> str:
        """The root URL of the forge's REST API."""
        if self.kind == "gitea":
            return f"{self.url}/api/v1"
        return "https://api.github.com" if self.url == GITHUB else f"{self.url}/api/v3"

    @property
    def web(self) -> str:
        """The URL of the repository's page."""
        return f"{self.url}/{self.repository}"

    @property
    def source(self) -> PullSource:
        return PullSource(self.kind, self.url, self.repository)


def checked_address(kind: str, url: str, repository: str) -> ForgeAddress:
    """Check and normalize what a user typed.

    Raises `UsageError`, which quotes no value, since a token is easily pasted in the wrong place.
    """
    if (known := _KINDS.get(kind.strip().lower())) is None:
        raise UsageError("the forge must be github, gitea or forgejo")
    url = url.strip().rstrip("/") or (GITHUB if known == "github" else "")
    if not _URL.fullmatch(url) or not _has_host_and_port(url):
        raise UsageError("the forge's URL must look like https://git.example.com, with no user")
    if url.startswith("http:") and not is_loopback(url):
        raise UsageError("the forge's URL must be https, or else on this machine")
    if not _REPOSITORY.fullmatch(repository := repository.strip().removesuffix(".git")):
        raise UsageError("the repository must be given as OWNER/NAME")
    return ForgeAddress(known, url, repository)


def _has_host_and_port(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False

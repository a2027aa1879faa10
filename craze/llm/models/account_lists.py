"""The saved lists of the models that an Anthropic key or a ChatGPT account may use."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from craze.llm.auth.account import Account, fingerprint
from craze.llm.models.entries import ModelEntry
from craze.llm.models.model import ModelSpec, ModelVendor
from craze.store.private_records import read_rebuildable
from protocol.frozen import frozen

LISTING_PROVIDERS = ("anthropic", "chatgpt")
_FRESH_SECONDS = 86_400
_CLAUDE = re.compile(r"claude-([a-z]+)-(\d{1,3})(?:-(\d{1,2}))?(?:-\d{8})?")


@frozen(kw_only=True)
class AccountList:
    SNAKE_CASE = True
    account: str
    fetched_at: float
    models: tuple[ModelEntry, ...]

    def is_fresh(self, now: float) -> bool:
        return 0 <= now - self.fetched_at < _FRESH_SECONDS

    def by_alias(self) -> Mapping[str, ModelEntry]:
        return {f"{entry.provider}/{entry.wire_model}": entry for entry in self.models}


def list_path(directory: Path, provider: ModelVendor) -> Path:
    return directory / f"{provider.id}-models.json"


def account_of(directory: Path, provider: ModelVendor) -> str:
    """The fingerprint of the key or account that a provider is connected with."""
    return Account(directory).fingerprint() if provider.signed_in else fingerprint(provider.key)


def read_list(directory: Path, provider: ModelVendor) -> AccountList | None:
    """Read a provider's saved list, however old, unless it was made for another account."""
    if provider.id not in LISTING_PROVIDERS or not provider.has_credentials:
        return None
    found = read_rebuildable(AccountList, list_path(directory, provider))
    return found if found and found.account == account_of(directory, provider) else None


def newest_claude(models: Iterable[ModelSpec], family: str) -> ModelSpec | None:
    """The highest version among `models` of a family such as `opus`."""
    versions = {
        (int(named[2]), int(named[3] or 0)): model
        for model in models
        if model.provider == "anthropic"
        and (named := _CLAUDE.fullmatch(model.wire_model))
        and named[1] == family
    }
    return versions[max(versions)] if versions else None

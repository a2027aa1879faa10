"""How each model provider is connected, and storing or removing its key.

None of this needs `models.toml` to be sound, so it can be used to repair a set-up. Every function
raises `Failure`.
"""

from collections.abc import Iterator
from pathlib import Path

from craze.errors import Failure
from craze.llm.auth.account import Account
from craze.llm.auth.key_file import write_key
from craze.llm.auth.key_rules import key_fault
from craze.llm.models.entries import ProviderEntry
from craze.llm.models.files import (
    PROVIDERS,
    native_dir,
)
from craze.llm.models.model import ModelVendor
from craze.llm.models.vendors import current_providers
from protocol.frozen import frozen


@frozen(kw_only=True)
class Credential:
    """It holds no key."""

    id: str
    name: str
    connected: bool
    signs_in: bool
    """The ChatGPT plan, which takes no key."""
    keyless: bool
    variable: str
    """The variable that funds it now, ahead of any stored key."""
    stored_key_fault: str
    plan_off: bool
    state: str
    """As `craze auth list` words it."""


def connections() -> list[Credential]:
    """By display name."""
    providers, account = current_providers(), Account(native_dir())
    faults = dict(providers.unusable_keys())
    rows = (_connection(p, faults.get(p.id, ""), account) for p in providers.by_id.values())
    return sorted(rows, key=lambda row: (row.name.casefold(), row.id))


def find_connection(name: str) -> Credential | None:
    """By id or display name, in any case."""
    rows, wanted = connections(), name.strip().casefold()
    by_id = (row for row in rows if row.id.casefold() == wanted)
    by_name = (row for row in rows if row.name.casefold() == wanted)
    exact = next((row for row in rows if row.id == name), None)
    return exact or next(by_id, None) or next(by_name, None)


def key_file() -> Path:
    return native_dir() / PROVIDERS


async def save_key(provider_id: str, key: str) -> None:
    """Surrounding whitespace is dropped. The key is not checked with its provider."""
    if fault := key_fault(key.strip()):
        raise Failure(f"the key {fault}")
    await write_key(key_file(), provider_id, key.strip())


async def remove_key(provider_id: str) -> bool:
    """Whether there was one."""
    entry = current_providers().entries.get(provider_id, ProviderEntry())
    if entry.api_key is not None:
        await write_key(key_file(), provider_id, None)
    return bool(entry.api_key)


def unusable_key_notes() -> Iterator[str]:
    for name, fault in current_providers().unusable_keys():
        yield (
            f"the stored key of {name} {fault}; replace it with craze auth login {name}, "
            f"or remove it with craze auth logout {name}"
        )


def ignored_entry_notes(provider_id: str) -> Iterator[str]:
    """A key in an entry that clashes with the catalog funds nothing."""
    for clash in current_providers().clashes:
        if clash.startswith(f"[providers.{provider_id}] "):
            yield f"the key is not used until {key_file()} is corrected: {clash}"


def _connection(provider: ModelVendor, stored_key_fault: str, account: Account) -> Credential:
    signs_in = provider.driver == "chatgpt"
    return Credential(
        id=provider.id,
        name=provider.name,
        connected=provider.funded,
        signs_in=signs_in,
        keyless=provider.keyless,
        variable=provider.key_variable,
        stored_key_fault=stored_key_fault,
        plan_off=signs_in and account.is_plan_off(),
        state=_plan_state(account) if signs_in else _key_state(provider),
    )


def _key_state(provider: ModelVendor) -> str:
    if provider.key:
        return f"env {provider.key_variable}" if provider.key_variable else "stored key"
    return "no key needed" if provider.keyless else "not connected"


def _plan_state(account: Account) -> str:
    if account.has_plan():
        who = account.registration().who
        return f"signed in as {who} · ChatGPT plan · renews automatically"
    if account.is_plan_off():
        return "plan usage disabled — run craze auth login chatgpt"
    return "not signed in"

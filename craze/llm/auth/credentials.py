"""Lists how each model provider is connected, and stores or removes a key in `providers.toml`.

None of this needs a valid `models.toml`, so it can be used to repair a set-up. Every function
raises `Failure`.
"""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import trio

from craze.errors import Failure
from craze.llm.auth.account import Account
from craze.llm.auth.key_rules import key_fault
from craze.llm.models.entries import ProviderEntry
from craze.llm.models.files import (
    PROVIDERS,
    VERSION,
    native_dir,
    read_providers,
)
from craze.llm.models.model import ModelVendor
from craze.llm.models.vendors import current_providers
from craze.store.private_records import NotSaved
from craze.system.files import (
    decode_text,
    encode_like,
    os_errors_as,
    read_bytes,
    replace_file,
)
from craze.system.locks import take_lock
from protocol.frozen import frozen

_LOCK_SECONDS = 10


@frozen(kw_only=True)
class Credential:
    """How one provider is connected. It holds no key."""

    id: str
    name: str
    connected: bool
    signs_in: bool
    """Whether this is the ChatGPT plan, which has a sign-in and takes no key."""
    keyless: bool
    variable: str
    """The environment variable whose key is in use, ahead of any stored key."""
    stored_key_fault: str
    """Why the stored key cannot be used, if it cannot."""
    plan_off: bool
    state: str
    """The text that `craze auth list` shows."""


def connections() -> list[Credential]:
    """Every provider's credential, sorted by display name."""
    providers, account = current_providers(), Account(native_dir())
    faults = dict(providers.unusable_keys())
    rows = (_credential(p, faults.get(p.id, ""), account) for p in providers.by_id.values())
    return sorted(rows, key=lambda row: (row.name.casefold(), row.id))


def find_connection(name: str) -> Credential | None:
    """Find a provider by its id or its display name, in any case."""
    rows, wanted = connections(), name.strip().casefold()
    by_id = (row for row in rows if row.id.casefold() == wanted)
    by_name = (row for row in rows if row.name.casefold() == wanted)
    exact = next((row for row in rows if row.id == name), None)
    return exact or next(by_id, None) or next(by_name, None)


def key_file() -> Path:
    return native_dir() / PROVIDERS


async def save_key(provider_id: str, key: str) -> None:
    """Store a key, without surrounding whitespace. It is not checked with its provider."""
    if fault := key_fault(key.strip()):
        raise Failure(f"the key {fault}")
    await write_key(key_file(), provider_id, key.strip())


async def remove_key(provider_id: str) -> bool:
    """Remove a provider's stored key, and return whether there was one."""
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
    """Warn that a key is not used while its entry clashes with the catalog."""
    for clash in current_providers().clashes:
        if clash.startswith(f"[providers.{provider_id}] "):
            yield f"the key is not used until {key_file()} is corrected: {clash}"


async def write_key(path: Path, provider_id: str, key: str | None) -> None:
    """Set one `api_key`, or remove it if `key` is None, keeping the rest of the file as it is.

    A file that has a fault is never touched.
    """
    with (
        await take_lock(path.with_name(f"{path.name}.lock"), within=_LOCK_SECONDS),
        os_errors_as(f"cannot write {path}", NotSaved),
    ):
        await trio.to_thread.run_sync(_rewrite, path, provider_id, key)


def _rewrite(path: Path, provider_id: str, key: str | None) -> None:
    """Edit with tomlkit, which keeps comments, and check the result against a plain parse."""
    import tomlkit

    if path.is_symlink():
        raise NotSaved(f"{path} is a symbolic link, and craze writes no key through one")
    read_providers(path.parent)
    original = read_bytes(path) if path.exists() else b""
    text = decode_text(original) if original.strip() else f"version = {VERSION}\n"
    expected = tomllib.loads(text)
    _change(expected, provider_id, key)
    try:
        document = tomlkit.parse(text)
        _change(document, provider_id, key)
        edited = document.as_string()
        is_faithful = _with_providers(tomllib.loads(edited)) == _with_providers(expected)
    except (ValueError, tomlkit.exceptions.TOMLKitError):
        is_faithful = False
    if not is_faithful:
        raise NotSaved(f"{path} has a layout that craze cannot edit; change api_key by hand")
    replace_file(path, encode_like(original, edited))


def _change(document: dict[str, Any], provider_id: str, key: str | None) -> None:
    if "providers" not in document:
        document["providers"] = {} if key is None else {provider_id: {"api_key": key}}
    elif provider_id not in document["providers"]:
        if key is not None:
            document["providers"][provider_id] = {"api_key": key}
    elif key is not None:
        document["providers"][provider_id]["api_key"] = key
    elif set(document["providers"][provider_id]) == {"api_key"}:
        del document["providers"][provider_id]
    else:
        document["providers"][provider_id].pop("api_key", None)


def _with_providers(document: dict[str, Any]) -> dict[str, Any]:
    return {"providers": {}, **document}


def _credential(provider: ModelVendor, stored_key_fault: str, account: Account) -> Credential:
    signs_in = provider.driver == "chatgpt"
    return Credential(
        id=provider.id,
        name=provider.name,
        connected=provider.has_credentials,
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

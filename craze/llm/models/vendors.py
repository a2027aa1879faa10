"""Builds the model providers from the user's entries and the catalog's, each with its key."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import field, replace
from pathlib import Path
from urllib.parse import urlsplit

from craze.llm.api.addresses import fixed_address, is_loopback_ip
from craze.llm.auth.account import Account
from craze.llm.auth.key_rules import key_fault
from craze.llm.models.entries import ProviderEntry, overlay, set_keys
from craze.llm.models.files import (
    PROVIDERS,
    ModelCatalog,
    native_dir,
    read_providers,
    shipped_catalog,
    uses_catalog,
)
from craze.llm.models.model import ModelVendor
from protocol.frozen import frozen

_ALLOWED_KEYS = {"anthropic": ("name", "env_keys", "api_key"), "chatgpt": ("name",)}
"""The only keys that a user may set for these two providers."""
_FIXED_ADDRESSES = {
    "anthropic": ("https://api.anthropic.com", "CRAZE_TEST_ANTHROPIC_API"),
    "chatgpt": ("https://api.openai.com/v1", "CRAZE_TEST_CHATGPT_API"),
}
_OPENROUTER = "https://openrouter.ai/api/v1"


@frozen
class VendorTable:
    """Every provider, and what was found wrong while loading them."""

    by_id: Mapping[str, ModelVendor]
    entries: Mapping[str, ProviderEntry]
    """The user's own entries, including those that were dropped."""
    key_variables: frozenset[str]
    secrets: frozenset[str] = field(repr=False)
    clashes: tuple[str, ...]
    """Why each dropped entry was dropped."""
    warnings: tuple[str, ...]

    def unusable_keys(self) -> Iterator[tuple[str, str]]:
        """Each provider whose stored key cannot be used, with the reason."""
        for name, entry in self.entries.items():
            if (key := (entry.api_key or "").strip()) and (fault := key_fault(key)):
                yield name, fault


def current_providers() -> VendorTable:
    """Load the providers of this process's craze directory, even if `models.toml` is broken."""
    directory = native_dir()
    catalog = shipped_catalog() if uses_catalog(directory) else ModelCatalog()
    return load_providers(directory, catalog, os.environ)


def load_providers(
    directory: Path, catalog: ModelCatalog, environ: Mapping[str, str]
) -> VendorTable:
    """Lay `providers.toml` over the catalog. Raises `Failure` for a fault within the file."""
    own, merged, clashes = read_providers(directory), dict(catalog.providers), []
    for name, entry in own.items():
        combined = _over_shipped(merged.get(name, ProviderEntry()), entry)
        if clash := _clash(name, entry, combined):
            clashes.append(f"[providers.{name}] {clash}")
        else:
            merged[name] = combined
    every = (*catalog.providers.values(), *own.values())
    variables = {name: environ.get(name, "").strip() for e in every for name in e.env_keys or ()}
    keys = {*variables.values(), *((entry.api_key or "").strip() for entry in every)}
    has_plan = Account(directory).has_plan()
    return VendorTable(
        {name: _vendor(name, entry, environ, has_plan) for name, entry in merged.items()},
        own,
        frozenset(variables),
        frozenset(key for key in keys if not key_fault(key)),
        tuple(clashes),
        tuple(
            f"{name} is ignored: the key {fault}"
            for name, key in variables.items()
            if key and (fault := key_fault(key))
        )
        + tuple(f"{directory / PROVIDERS}: {clash}; the entry is ignored" for clash in clashes),
    )


def _over_shipped(shipped: ProviderEntry, own: ProviderEntry) -> ProviderEntry:
    """Lay the user's entry over the shipped one. A new address drops the shipped key variables."""
    if own.driver not in (None, shipped.driver):
        shipped = replace(shipped, base_url=None, env_keys=None)
    if own.base_url is not None and own.base_url.rstrip("/") != shipped.base_url:
        shipped = replace(shipped, env_keys=None)
    return overlay(shipped, own)


def _clash(name: str, own: ProviderEntry, combined: ProviderEntry) -> str | None:
    """Why the user's entry cannot be used, or None."""
    if name in _ALLOWED_KEYS:
        is_same = own.driver in (None, name)
        if not is_same or set(set_keys(own)) - {"driver", *_ALLOWED_KEYS[name]}:
            return f"takes only {', '.join(_ALLOWED_KEYS[name])}"
        return None
    if combined.driver is None:
        return "needs a driver"
    if combined.driver in _ALLOWED_KEYS:
        return f"cannot use the driver {combined.driver}"
    if combined.driver == "openrouter":
        return "takes no base_url with the driver openrouter" if combined.base_url else None
    if not combined.base_url:
        return "needs a base_url"
    url = urlsplit(combined.base_url)
    is_private = url.scheme == "https" or is_loopback_ip(url.hostname)
    if combined.driver == "openai-responses" and not is_private:
        return "needs a base_url that is https, or http to a loopback IP address"
    return None


def _vendor(
    name: str, entry: ProviderEntry, environ: Mapping[str, str], has_plan: bool
) -> ModelVendor:
    sources = [(variable, environ.get(variable, "")) for variable in entry.env_keys or ()]
    sources.append(("", entry.api_key or ""))
    usable = ((variable, key.strip()) for variable, key in sources if not key_fault(key.strip()))
    variable, key = next(usable, ("", ""))
    if name in _FIXED_ADDRESSES:
        real, test_variable = _FIXED_ADDRESSES[name]
        base_url = fixed_address(real, test_variable, environ)
    else:
        base_url = (entry.base_url or _OPENROUTER).rstrip("/")
    return ModelVendor(
        id=name,
        name=entry.name or name,
        driver=entry.driver or ("chatgpt" if name == "chatgpt" else "anthropic"),
        base_url=base_url,
        env_keys=entry.env_keys or (),
        key=key,
        key_variable=variable,
        keyless=bool(entry.keyless),
        signed_in=name == "chatgpt" and has_plan,
        idle_timeout=entry.idle_timeout or ModelVendor.idle_timeout,
    )

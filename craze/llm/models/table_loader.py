"""Builds the model table from the catalog, the accounts' lists and the user's files.

`readiness` uses it to tell whether a session could start.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from craze.errors import Failure
from craze.llm.auth.account import Account
from craze.llm.models.account_lists import read_list
from craze.llm.models.entries import CostEntry, ModelEntry, overlay, set_keys
from craze.llm.models.files import (
    MODELS,
    PROVIDERS,
    BrokenFile,
    ModelCatalog,
    ModelsFile,
    native_dir,
    read_models,
    shipped_catalog,
)
from craze.llm.models.model import ModelSpec, Price
from craze.llm.models.recent import read_recent
from craze.llm.models.table import HOW_TO_CONNECT, NO_KEY, ModelTable, NoCredentials, UnknownModel
from craze.llm.models.vendors import VendorTable, load_providers
from craze.system.terminal_text import row_text


def load_table(directory: Path, environ: Mapping[str, str]) -> ModelTable:
    """Read every file and build the table. Raises `Failure` for a fault within a file.

    An entry that only clashes with the catalog is dropped with a warning, since the catalog can
    change under it.
    """
    settings, own = read_models(directory)
    catalog = shipped_catalog() if settings.catalog else ModelCatalog()
    providers = load_providers(directory, catalog, environ)
    _check_providers(directory / PROVIDERS, providers, settings)
    entries, lacking = _with_lists(directory, catalog, providers)
    clashes = list(_add_user_models(entries, own, providers))
    order = catalog.start if settings.provider_order is None else settings.provider_order
    table = ModelTable(
        providers=providers.by_id,
        models={alias: _model(alias, entry) for alias, entry in entries.items()},
        hidden=frozenset(lacking - set(own)),
        start_models={name: catalog.start.get(name, ()) for name in order},
        default_model=settings.default_model,
        recent=read_recent(directory),
        compaction=settings.compaction,
        subagents=settings.subagents,
        key_variables=providers.key_variables,
        secrets=providers.secrets,
        warnings=(),
        redundant=tuple(_redundant(directory, catalog, providers, own)),
    )
    clashes += _unknown_references(table, settings)
    if clashes and not settings.catalog:
        raise BrokenFile(directory / MODELS, clashes[0])
    ignored = (f"{directory / MODELS}: {clash}; it is ignored" for clash in clashes)
    return replace(table, warnings=(*providers.warnings, *ignored))


def _check_providers(path: Path, providers: VendorTable, settings: ModelsFile) -> None:
    for name, fault in providers.unusable_keys():
        raise BrokenFile(path, f"[providers.{name}] api_key {fault}")
    if not settings.catalog and providers.clashes:
        raise BrokenFile(path, providers.clashes[0])
    if not settings.catalog and not providers.by_id:
        raise BrokenFile(path, f"must name a provider, since {MODELS} says catalog = false")


def _with_lists(
    directory: Path, catalog: ModelCatalog, providers: VendorTable
) -> tuple[dict[str, ModelEntry], set[str]]:
    """Return the catalog's and accounts' models, and the shipped aliases that an account lacks."""
    entries, lacking = dict(catalog.models), set[str]()
    for name, provider in providers.by_id.items():
        if catalog.providers and (found := read_list(directory, provider)):
            listed = {
                alias: entry
                for alias, entry in found.by_alias().items()
                if entry.provider == name and entry.wire_model
            }
            shipped = {alias for alias, entry in catalog.models.items() if entry.provider == name}
            lacking |= shipped - set(listed)
            entries |= {alias: entry for alias, entry in listed.items() if alias not in shipped}
    return entries, lacking


def _add_user_models(
    entries: dict[str, ModelEntry], own: Mapping[str, ModelEntry], providers: VendorTable
) -> Iterator[str]:
    """Put the user's models into `entries`, and yield the reason for each that is left out."""
    for alias, entry in own.items():
        combined = _combined(entries.get(alias, ModelEntry()), entry)
        if clash := next(_clashes(combined, providers), ""):
            yield f'[models."{alias}"] {clash}'
        else:
            entries[alias] = combined


def _combined(under: ModelEntry, own: ModelEntry) -> ModelEntry:
    """Lay the user's entry over a shipped one, dropping shipped values that it makes invalid."""
    if own.efforts is not None and under.default_effort not in own.efforts:
        under = replace(under, default_effort=None)
    if own.context_window and (under.max_output_tokens or 0) >= own.context_window:
        under = replace(under, max_output_tokens=None)
    cost = overlay(under.cost, own.cost) if under.cost and own.cost else own.cost
    return overlay(under, replace(own, cost=cost))


def _clashes(entry: ModelEntry, providers: VendorTable) -> Iterator[str]:
    if not entry.provider or not entry.wire_model:
        yield "needs a provider and a wire_model"
    if entry.provider not in providers.by_id:
        yield f"names the unknown provider {entry.provider}"
    yield from replace(entry, efforts=entry.efforts or ()).faults()


def _unknown_references(table: ModelTable, settings: ModelsFile) -> Iterator[str]:
    tiers = {f"subagents.tiers.{tier}": name for tier, name in settings.subagents.tiers.items()}
    for key, name in {"default_model": settings.default_model, **tiers}.items():
        if name not in ("", "inherit") and table.named(name) is None:
            yield f"{key} names an unknown model"
    if set(settings.provider_order or ()) - set(table.providers):
        yield "provider_order names an unknown provider"


def _redundant(
    directory: Path, catalog: ModelCatalog, providers: VendorTable, own: Mapping[str, ModelEntry]
) -> Iterator[str]:
    """Name the user's entries that only repeat the catalog."""
    for name, entry in providers.entries.items():
        shipped, keyless_entry = catalog.providers.get(name), replace(entry, api_key=None)
        if shipped and set_keys(keyless_entry) and overlay(shipped, keyless_entry) == shipped:
            yield f"{directory / PROVIDERS}: [providers.{name}]"
    for alias, model in own.items():
        if (under := catalog.models.get(alias)) and _combined(under, model) == under:
            yield f'{directory / MODELS}: [models."{alias}"]'


def _model(alias: str, entry: ModelEntry) -> ModelSpec:
    return ModelSpec(
        alias=alias,
        name=entry.name or alias,
        provider=entry.provider or "",
        wire_model=entry.wire_model or "",
        context_window=entry.context_window or 0,
        max_output_tokens=entry.max_output_tokens or 0,
        efforts=entry.efforts or (),
        default_effort=entry.default_effort or "",
        vision=bool(entry.vision),
        price=_price(entry.cost) if entry.cost and set_keys(entry.cost) else None,
        parallel_calls=entry.parallel_tool_calls is not False,
    )


def _price(cost: CostEntry) -> Price:
    """Convert dollars per million tokens to picodollars per token.

    Cache rates default to input's.
    """
    read = cost.input if cost.cache_read is None else cost.cache_read
    write = cost.input if cost.cache_write is None else cost.cache_write
    return Price(*(round((rate or 0) * 1e6) for rate in (cost.input, cost.output, read, write)))


class Readiness(NamedTuple):
    state: Literal["ready", "needs_setup", "unavailable"]
    reason: str = ""
    fix: str = ""


def readiness(environ: Mapping[str, str] = os.environ) -> Readiness:
    """Whether a native session could start here, judged from its files alone."""
    try:
        directory = native_dir()
    except Failure:
        fix = "set HOME or CRAZE_HOME"
        return Readiness("unavailable", "no home directory for native's keys", fix)
    try:
        return _readiness_of(load_table(directory, environ), Account(directory))
    except BrokenFile as error:  # Other machines see this reason, so it quotes nothing.
        fix = row_text(f"run craze auth list to see the error in {error.path}")
        return Readiness("unavailable", f"{error.path.name} cannot be read", fix)
    except Failure as error:
        return Readiness("unavailable", row_text(str(error)), "correct or unset that variable")


def _readiness_of(table: ModelTable, account: Account) -> Readiness:
    try:
        table.start()
    except NoCredentials:
        if account.is_plan_off():
            fix = 'run "craze auth login chatgpt" and allow plan usage, or store an API key'
            return Readiness("needs_setup", "ChatGPT plan usage is off", fix)
        return Readiness("needs_setup", NO_KEY, HOW_TO_CONNECT)
    except UnknownModel:
        if not account.has_plan():  # A session fetches the plan's list as it starts.
            fix = "add a model to models.toml, or pass --model PROVIDER/WIRE-ID"
            return Readiness("needs_setup", "no provider with a key has a model", fix)
    return Readiness("ready")

"""Building the model table from the catalog, the accounts' lists and the user's files."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from craze.llm.models.entries import CostEntry, ModelEntry, given, overlay
from craze.llm.models.files import (
    MODELS,
    PROVIDERS,
    BrokenFile,
    ModelCatalog,
    ModelsFile,
    read_models,
    shipped_catalog,
)
from craze.llm.models.lists import read_list
from craze.llm.models.model import ModelSpec, Price
from craze.llm.models.recent import read_recent
from craze.llm.models.table import ModelTable
from craze.llm.models.vendors import Providers, load_providers


def load_table(directory: Path, environ: Mapping[str, str]) -> ModelTable:
    """Raises `Failure` for a fault within a file. A clash with the catalog is only a warning."""
    choices, own = read_models(directory)
    catalog = shipped_catalog() if choices.catalog else ModelCatalog()
    providers = load_providers(directory, catalog, environ)
    _refuse_providers(directory / PROVIDERS, providers, choices)
    entries, lacking = _with_lists(directory, catalog, providers)
    clashes = list(_lay_over(entries, own, providers))
    order = catalog.start if choices.provider_order is None else choices.provider_order
    table = ModelTable(
        providers=providers.by_id,
        models={alias: _model(alias, entry) for alias, entry in entries.items()},
        hidden=frozenset(lacking - set(own)),
        start_models={name: catalog.start.get(name, ()) for name in order},
        default_model=choices.default_model,
        recent=read_recent(directory),
        compaction=choices.compaction,
        subagents=choices.subagents,
        key_variables=providers.key_variables,
        secrets=providers.secrets,
        warnings=(),
        redundant=tuple(_redundant(directory, catalog, providers, own)),
    )
    clashes += _dangling(table, choices)
    if clashes and not choices.catalog:
        raise BrokenFile(directory / MODELS, clashes[0])
    ignored = (f"{directory / MODELS}: {clash}; it is ignored" for clash in clashes)
    return replace(table, warnings=(*providers.warnings, *ignored))


def _refuse_providers(path: Path, providers: Providers, choices: ModelsFile) -> None:
    for name, fault in providers.unusable_keys():
        raise BrokenFile(path, f"[providers.{name}] api_key {fault}")
    if not choices.catalog and providers.clashes:
        raise BrokenFile(path, providers.clashes[0])
    if not choices.catalog and not providers.by_id:
        raise BrokenFile(path, f"must name a provider, since {MODELS} says catalog = false")


def _with_lists(
    directory: Path, catalog: ModelCatalog, providers: Providers
) -> tuple[dict[str, ModelEntry], set[str]]:
    """The catalog's models and the accounts', and the shipped aliases that an account lacks."""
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


def _lay_over(
    entries: dict[str, ModelEntry], own: Mapping[str, ModelEntry], providers: Providers
) -> Iterator[str]:
    """Put the user's models into `entries`, and say why any of them cannot go there."""
    for alias, entry in own.items():
        combined = _combined(entries.get(alias, ModelEntry()), entry)
        if clash := next(_clashes(combined, providers), ""):
            yield f'[models."{alias}"] {clash}'
        else:
            entries[alias] = combined


def _combined(under: ModelEntry, own: ModelEntry) -> ModelEntry:
    """A shipped value that the user's own has made impossible gives way."""
    if own.efforts is not None and under.default_effort not in own.efforts:
        under = replace(under, default_effort=None)
    if own.context_window and (under.max_output_tokens or 0) >= own.context_window:
        under = replace(under, max_output_tokens=None)
    cost = overlay(under.cost, own.cost) if under.cost and own.cost else own.cost
    return overlay(under, replace(own, cost=cost))


def _clashes(entry: ModelEntry, providers: Providers) -> Iterator[str]:
    if not entry.provider or not entry.wire_model:
        yield "needs a provider and a wire_model"
    if entry.provider not in providers.by_id:
        yield f"names the unknown provider {entry.provider}"
    yield from replace(entry, efforts=entry.efforts or ()).faults()


def _dangling(table: ModelTable, choices: ModelsFile) -> Iterator[str]:
    tiers = {f"subagents.tiers.{tier}": name for tier, name in choices.subagents.tiers.items()}
    for key, name in {"default_model": choices.default_model, **tiers}.items():
        if name not in ("", "inherit") and table.named(name) is None:
            yield f"{key} names an unknown model"
    if set(choices.provider_order or ()) - set(table.providers):
        yield "provider_order names an unknown provider"


def _redundant(
    directory: Path, catalog: ModelCatalog, providers: Providers, own: Mapping[str, ModelEntry]
) -> Iterator[str]:
    for name, entry in providers.entries.items():
        shipped, settings = catalog.providers.get(name), replace(entry, api_key=None)
        if shipped and given(settings) and overlay(shipped, settings) == shipped:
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
        price=_price(entry.cost) if entry.cost and given(entry.cost) else None,
        parallel_calls=entry.parallel_tool_calls is not False,
    )


def _price(cost: CostEntry) -> Price:
    """A dollar for a million tokens is a million picodollars for one."""
    cached = (cost.input if rate is None else rate for rate in (cost.cache_read, cost.cache_write))
    return Price(*(round((rate or 0) * 1e6) for rate in (cost.input, cost.output, *cached)))

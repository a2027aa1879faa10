"""The list of models that each agent last offered, so a model can be chosen before it starts."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from craze.errors import Failure
from craze.store.paths import cache_dir, existing_cache_dir
from craze.system.files import read_bytes, replace_file
from craze.system.ids import is_session_id
from craze.system.locks import lock_within
from protocol.codec import decode, encode, leftovers, member
from protocol.frozen import frozen
from protocol.text import KIB
from protocol.times import Time, format_time, parse_time

_VERSION = 1
_MAX_BYTES = 256 * KIB
_LOCK_SECONDS = 2.0


@frozen(kw_only=True)
class CatalogModel:
    id: str
    name: str = member("", always=True)


@frozen(kw_only=True)
class Catalog:
    version: int = member(_VERSION, required=True)
    observed_at: Time = ""
    provider: str = ""
    models: tuple[CatalogModel, ...] = ()
    unknown: Mapping[str, object] = leftovers()


@frozen(kw_only=True)
class _Versioned:
    version: int


def read_catalog(provider: str) -> Catalog | None:
    """The provider's saved list, or None if it is missing, empty or damaged. Never raises."""
    with suppress(OSError, ValueError, Failure):
        if is_session_id(provider) and (directory := existing_cache_dir("catalogs")):
            catalog = decode(Catalog, read_bytes(directory / f"{provider}.json", _MAX_BYTES))
            parse_time(catalog.observed_at)
            if (catalog.version, catalog.provider) == (_VERSION, provider) and catalog.models:
                return catalog
    return None


def save_catalog(
    provider: str, models: Sequence[CatalogModel], observed: float | None = None
) -> bool:
    """Save a list unless a more recent one is there, and return whether it was saved.

    It blocks briefly, and never raises.
    """
    observed = time.time() if observed is None else observed
    if not (models and is_session_id(provider)):
        return False
    with suppress(OSError, Failure):
        directory = cache_dir("catalogs")
        if lock := lock_within(directory / f"{provider}.lock", _LOCK_SECONDS):
            with lock:
                return _replace(directory / f"{provider}.json", provider, tuple(models), observed)
    return False


def _replace(path: Path, provider: str, models: tuple[CatalogModel, ...], observed: float) -> bool:
    with suppress(OSError, ValueError):
        if decode(_Versioned, read_bytes(path)).version > _VERSION:
            return False
    saved = read_catalog(provider)
    if saved and parse_time(saved.observed_at) >= observed:
        return False
    base = saved or Catalog(provider=provider)
    data = encode(replace(base, observed_at=format_time(observed), models=models)) + b"\n"
    if fits := len(data) <= _MAX_BYTES:
        replace_file(path, data, durable=False)
    return fits

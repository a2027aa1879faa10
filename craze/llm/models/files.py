"""Reads the shipped catalog, `providers.toml` and `models.toml`.

An error says where the fault is and quotes no value, because any value could be a key.
"""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import field
from pathlib import Path
from typing import Any, TypeVar

from craze.errors import Failure
from craze.llm.models.entries import TIERS, Entry, ModelEntry, ProviderEntry, is_name
from craze.llm.models.model import CompactionSettings, SubagentSettings
from craze.store.config import lookalike_hint
from craze.store.paths import craze_dir
from craze.system.files import decode_text, os_error_text, read_bytes
from protocol import codec
from protocol.frozen import frozen
from protocol.text import MIB

T = TypeVar("T")
PROVIDERS, MODELS = "providers.toml", "models.toml"
VERSION = 1
_PROVIDER_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_SETTING_NAME = re.compile(r"[A-Za-z_.-]{1,32}")


class BrokenFile(Failure):
    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(f"{path}: {fault}")
        self.path = path


@frozen
class ModelCatalog:
    """The shipped `catalog.toml`.

    `start` has each provider's preferred models for a new session.
    """

    start: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    providers: Mapping[str, ProviderEntry] = field(default_factory=dict)
    models: Mapping[str, ModelEntry] = field(default_factory=dict)


@frozen(kw_only=True)
class ModelsFile:
    """The settings in `models.toml`, which is all of the file except its models."""

    SNAKE_CASE = True
    catalog: bool = True
    default_model: str = ""
    provider_order: tuple[str, ...] | None = None
    compaction: CompactionSettings = field(default_factory=CompactionSettings)
    subagents: SubagentSettings = field(default_factory=SubagentSettings)

    def faults(self) -> Iterator[str]:
        if not 1 <= self.compaction.threshold_percent <= 99:
            yield "compaction.threshold_percent must be from 1 to 99"
        if self.compaction.tail_tokens < 0:
            yield "compaction.tail_tokens must be a count of tokens"
        if set(self.subagents.tiers) - set(TIERS):
            yield f"subagents.tiers takes only {', '.join(TIERS)}"
        if not self.catalog and not self.default_model:
            yield "default_model is required when catalog = false"


@frozen
class _NoOtherKeys:
    pass


def native_dir() -> Path:
    """The folder of keys and models. With no home it raises `Failure`, and does not guess."""
    if not os.environ.get("HOME") and not os.environ.get("CRAZE_HOME", "").strip():
        raise Failure("there is no craze directory: neither HOME nor CRAZE_HOME is set")
    return craze_dir() / "native"


def shipped_catalog() -> ModelCatalog:
    return codec.from_json(ModelCatalog, tomllib.loads(_CATALOG), strict=True)


def read_providers(directory: Path) -> dict[str, ProviderEntry]:
    path = directory / PROVIDERS
    document = read_toml(path)
    tables = _tables(path, document, "providers")
    _decode(path, "", _NoOtherKeys, document)
    if not all(map(_PROVIDER_ID.fullmatch, tables)):
        raise BrokenFile(path, "a provider's id must be 1 to 64 letters, digits, '.', '_' or '-'")
    return {
        name: _checked(path, f"[providers.{name}] ", ProviderEntry, table)
        for name, table in tables.items()
    }


def read_models(directory: Path) -> tuple[ModelsFile, dict[str, ModelEntry]]:
    path = directory / MODELS
    document = read_toml(path)
    tables = _tables(path, document, "models")
    settings = _decode(path, "", ModelsFile, document)
    _raise_first(path, "", settings.faults())
    if not all(map(is_name, tables)):
        raise BrokenFile(path, "a model's alias must be one line of 1 to 256 bytes")
    return settings, {
        alias: _checked(path, f'[models."{alias}"] ', ModelEntry, table)
        for alias, table in tables.items()
    }


def uses_catalog(directory: Path) -> bool:
    """Whether `models.toml` leaves the catalog on. A broken file counts as yes."""
    try:
        return read_toml(directory / MODELS).get("catalog") is not False
    except BrokenFile:
        return True


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a file, and check and remove its version. A missing or blank one is empty."""
    try:
        text = decode_text(read_bytes(path, MIB), "strict")
        document = tomllib.loads(text)
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise BrokenFile(path, f"cannot be read: {os_error_text(error)}") from None
    except UnicodeDecodeError:
        raise BrokenFile(path, "is not UTF-8 text") from None
    except (ValueError, RecursionError) as error:  # The parser's own words can quote a key.
        position = re.search(r" \(at (line \d+, column \d+|end of document)\)$", str(error))
        where = position[0] + lookalike_hint(text, error) if position else ""
        raise BrokenFile(path, f"is not valid TOML{where}") from None
    version = document.pop("version", VERSION)
    if type(version) is not int:
        raise BrokenFile(path, f"version must be {VERSION}, a whole number without quotes")
    if version != VERSION:
        raise BrokenFile(path, f"version must be {VERSION}, the only one that this craze reads")
    return document


def _tables(path: Path, document: dict[str, Any], name: str) -> dict[str, Any]:
    tables = document.pop(name, {})
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise BrokenFile(path, f"{name} must hold only tables, such as [{name}.NAME]")
    return tables


def _checked(path: Path, table: str, kind: type[Entry], value: object) -> Entry:
    entry = _decode(path, table, kind, value)
    if isinstance(entry, ProviderEntry | ModelEntry):
        _raise_first(path, table, entry.faults())
    return entry


def _decode(path: Path, table: str, kind: type[T], value: object) -> T:
    try:
        return codec.from_json(kind, value, strict=True)
    except codec.UnknownMember as error:
        key = str(error).removeprefix("unknown member ")
        named = key if _SETTING_NAME.fullmatch(key) else "(not shown: it may be a secret)"
        raise BrokenFile(path, f"{table}unknown key {named}") from None
    except codec.DecodeError as error:
        raise BrokenFile(path, table + str(error).replace("an object", "a table")) from None


def _raise_first(path: Path, table: str, faults: Iterable[str]) -> None:
    for fault in faults:
        raise BrokenFile(path, table + fault)


# Read now, since a host outlives the installation that started it.
_CATALOG = Path(__file__).with_name("catalog.toml").read_text("utf-8")

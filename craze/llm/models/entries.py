"""The entries of `providers.toml` and `models.toml`, and the values that each key may take.

`None` is a key that an entry leaves to the catalog.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import field, fields, replace
from typing import TypeVar

from craze.llm.api.addresses import split_base
from craze.llm.api.interface import Driver
from protocol.frozen import frozen
from protocol.text import size

MOST_EFFORTS = 8
TIERS = ("fable", "opus", "sonnet", "haiku")
_MAX_TOKENS = 2**31
_LABEL_SPACES_AND_JOINERS = re.compile("[\xa0\u200c\u200d\u202f\u3000]")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@frozen(kw_only=True)
class ProviderEntry:
    SNAKE_CASE = True
    name: str | None = None
    driver: Driver | None = None
    base_url: str | None = None
    env_keys: tuple[str, ...] | None = None
    api_key: str | None = field(default=None, repr=False)
    keyless: bool | None = None
    idle_timeout: float | None = None

    def faults(self) -> Iterator[str]:
        if self.name and not _is_label(self.name):
            yield "name must be one line of at most 256 bytes"
        if self.base_url and not split_base(self.base_url):
            yield "base_url must be an http or https URL with no user, query or fragment"
        if not all(map(_VARIABLE.fullmatch, self.env_keys or ())):
            yield "env_keys must list the names of environment variables"
        if self.idle_timeout is not None and not 0 < self.idle_timeout <= 86_400:
            yield "idle_timeout must be more than 0 and at most 86400 seconds"


@frozen(kw_only=True)
class CostEntry:
    """Prices in dollars per million tokens."""

    SNAKE_CASE = True
    input: float | None = None
    output: float | None = None
    cache_read: float | None = None
    cache_write: float | None = None


@frozen(kw_only=True)
class ModelEntry:
    SNAKE_CASE = True
    provider: str | None = None
    wire_model: str | None = None
    name: str | None = None
    context_window: int | None = None
    max_output_tokens: int | None = None
    efforts: tuple[str, ...] | None = None
    default_effort: str | None = None
    vision: bool | None = None
    parallel_tool_calls: bool | None = None
    tool_profile: str | None = None
    cost: CostEntry | None = None

    def faults(self) -> Iterator[str]:
        for key in ("provider", "wire_model"):
            if (text := getattr(self, key)) and not is_name(text):
                yield f"{key} must be one line of at most 256 bytes, with no stray or odd spaces"
        if self.name and not _is_label(self.name):
            yield "name must be one line of at most 256 bytes"
        for key in ("context_window", "max_output_tokens"):
            if not 0 <= (getattr(self, key) or 0) < _MAX_TOKENS:
                yield f"{key} must be a count of tokens"
        if self.context_window and (self.max_output_tokens or 0) >= self.context_window:
            yield "max_output_tokens must be less than context_window"
        efforts = self.efforts or ()
        if len(set(efforts)) < len(efforts) or len(efforts) > MOST_EFFORTS:
            yield f"efforts must list at most {MOST_EFFORTS} different levels"
        if not all(map(is_effort, efforts)):
            yield "efforts must each be 1 to 32 bytes"
        if self.efforts is not None and self.default_effort not in (None, "", *efforts):
            yield "default_effort must be one of efforts"
        if self.tool_profile not in (None, "", "opencode"):
            yield 'tool_profile must be "opencode"'
        for key, rate in set_keys(self.cost or CostEntry()).items():
            if not (isinstance(rate, int | float) and 0 <= rate <= 10_000):
                yield f"cost.{key} must be from 0 to 10000"


Entry = TypeVar("Entry", ProviderEntry, ModelEntry, CostEntry)


def set_keys(entry: Entry) -> Mapping[str, object]:
    """The keys that `entry` sets, with their values."""
    values = {each.name: getattr(entry, each.name) for each in fields(entry)}
    return {key: value for key, value in values.items() if value is not None}


def overlay(under: Entry, over: Entry) -> Entry:
    """Lay `over` on `under`, key by key. A list is replaced whole, and an empty value counts."""
    return replace(under, **{key: getattr(over, key) for key in set_keys(over)})


def is_name(text: str) -> bool:
    """Whether `text` can be an alias or an id: short, printable and with no space around it."""
    return 0 < size(text) <= 256 and text.isprintable() and text == text.strip()


def _is_label(text: str) -> bool:
    """Whether `text` can be a display name, which may also have odd spaces and joined emoji."""
    return size(text) <= 256 and is_name(_LABEL_SPACES_AND_JOINERS.sub(" ", text).strip())


def is_effort(text: str) -> bool:
    return is_name(text) and size(text) <= 32

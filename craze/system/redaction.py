"""Keeping craze's own keys out of whatever is shown, stored or sent to a model.

Matching is on exact values. It guards against accidents, not against a model that encodes a key.
"""

import dataclasses
import json
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

T = TypeVar("T")
MARKER = "[craze:redacted-credential]"


class Redactor:
    def __init__(self, secrets: Callable[[], frozenset[str]]) -> None:
        self._secrets = secrets

    @property
    def forms(self) -> tuple[str, ...]:
        return _forms(self._secrets())

    def finds(self, text: str) -> bool:
        return any(form in text for form in self.forms)

    def text(self, text: str) -> str:
        if not self.finds(text):
            return text
        pieces, shown = [], 0
        for start, end in _spans(text, self.forms):
            pieces += [text[shown:start], MARKER]
            shown = end
        return "".join(pieces) + text[shown:]

    def within(self, value: T) -> T:
        """`value` with every string redacted, through dataclasses and tuples."""
        cleaned: Any = value
        if isinstance(value, str):
            cleaned = self.text(value)
        elif isinstance(value, tuple):
            cleaned = tuple(map(self.within, value))
        elif dataclasses.is_dataclass(value):
            fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
            cleaned = dataclasses.replace(cleaned, **self.within_each(fields))
        return value if cleaned == value else cleaned

    def within_each(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.within(value) for name, value in values.items()}


class RedactedStream:
    """Redacts text that arrives in pieces, holding back only what may be the start of a key."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._held = ""

    def feed(self, piece: str) -> str:
        text, forms = self._held + piece, self._redactor.forms
        cut = min((_start_of_partial(text, form) for form in forms), default=len(text))
        if cut < len(text):  # The end of a whole key can look like the start of another.
            cut = next((start for start, end in _spans(text, forms) if start < cut < end), cut)
        self._held = text[cut:]
        return self._redactor.text(text[:cut])

    def flush(self) -> str:
        held, self._held = self._held, ""
        return self._redactor.text(held)


@lru_cache(maxsize=1)
def _forms(secrets: frozenset[str]) -> tuple[str, ...]:
    """Each secret as it is, and as it reads inside a JSON string."""
    return tuple({form for secret in secrets for form in (secret, json.dumps(secret)[1:-1])})


def _spans(text: str, forms: tuple[str, ...]) -> list[tuple[int, int]]:
    """Where the secrets are, with those that overlap joined."""
    spans: list[tuple[int, int]] = []
    found = (match.span() for form in forms for match in re.finditer(re.escape(form), text))
    for start, end in sorted(found):
        if spans and start < spans[-1][1]:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        else:
            spans.append((start, end))
    return spans


def _start_of_partial(text: str, secret: str) -> int:
    start = max(0, len(text) - len(secret) + 1)
    while (start := text.find(secret[0], start)) >= 0:
        if secret.startswith(text[start:]):
            return start
        start += 1
    return len(text)

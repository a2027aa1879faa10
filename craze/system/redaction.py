"""Keeping keys out of whatever is shown, stored or sent to a model.

Matching is on exact values. It guards against accidents, not against a model that encodes a key.
"""

import dataclasses
import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any, TypeVar

T = TypeVar("T")
MARKER = "[craze:redacted-credential]"
_FRAGMENT = 16


class Redactor:
    """Replaces each known secret in a text with `MARKER`."""

    def __init__(self, secrets: Callable[[], frozenset[str]], *, fragments: bool = False) -> None:
        """With `fragments`, a key's long start or end is redacted too, in case text was cut."""
        self._secrets, self._fragments = secrets, fragments

    @property
    def forms(self) -> tuple[str, ...]:
        """Every spelling of the secrets that is searched for."""
        return _forms(self._secrets())

    def finds(self, text: str) -> bool:
        """Whether `text` has anything to redact. This is cheaper than `text`."""
        return any(sign in text for sign in _signs(self._secrets(), self._fragments))

    def text(self, text: str) -> str:
        if not self.finds(text):
            return text
        pieces, shown = [], 0
        for start, end in self.spans(text):
            pieces += [text[shown:start], MARKER]
            shown = end
        return "".join(pieces) + text[shown:]

    def spans(self, text: str) -> list[tuple[int, int]]:
        """The start and end of each secret in `text`. Spans that overlap are joined."""
        find = _find_fragments if self._fragments else _find_whole
        spans: list[tuple[int, int]] = []
        for start, end in sorted(span for form in self.forms for span in find(text, form)):
            if spans and start < spans[-1][1]:
                spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
            else:
                spans.append((start, end))
        return spans

    def within(self, value: T) -> T:
        """`value` with every string redacted, through dataclasses, tuples and dicts."""
        cleaned: Any = value
        if isinstance(value, str):
            cleaned = value and self.text(value)
        elif isinstance(value, tuple):
            cleaned = tuple(map(self.within, value))
        elif isinstance(value, dict):
            cleaned = self.within_each(value)
        elif dataclasses.is_dataclass(value):
            fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
            if (redacted := self.within_each(fields)) != fields:
                cleaned = dataclasses.replace(cleaned, **redacted)
        return value if cleaned == value else cleaned

    def within_each(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.within(value) for name, value in values.items()}


NO_KEYS = Redactor(frozenset)


class RedactedStream:
    """Redacts text that arrives in pieces, holding back only what may be the start of a key."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._held = ""

    def feed(self, piece: str) -> str:
        text, forms = self._held + piece, self._redactor.forms
        cut = min((_start_of_partial(text, form) for form in forms), default=len(text))
        if cut < len(text):  # The end of a whole key can look like the start of another.
            spans = self._redactor.spans(text) if self._redactor.finds(text) else ()
            cut = next((start for start, end in spans if start < cut < end), cut)
        self._held = text[cut:]
        return self._redactor.text(text[:cut])

    def flush(self) -> str:
        held, self._held = self._held, ""
        return self._redactor.text(held)


@lru_cache(maxsize=4)
def _forms(secrets: frozenset[str]) -> tuple[str, ...]:
    """Each secret as it is, and as it reads inside a JSON string."""
    return tuple({form for secret in secrets for form in (secret, json.dumps(secret)[1:-1])})


@lru_cache(maxsize=4)
def _signs(secrets: frozenset[str], fragments: bool) -> tuple[str, ...]:
    """The strings to search for first: a text that has none of them needs no redaction."""
    forms = _forms(secrets)
    if not fragments:
        return forms
    return tuple({end for form in forms for end in (form[:_FRAGMENT], form[-_FRAGMENT:])})


def _find_whole(text: str, secret: str) -> Iterator[tuple[int, int]]:
    return (match.span() for match in re.finditer(re.escape(secret), text))


def _find_fragments(text: str, secret: str) -> Iterator[tuple[int, int]]:
    """The spans of `text` that are a start or an end of `secret`, each as long as it matches."""
    for start, _ in _find_whole(text, secret[:_FRAGMENT]):
        yield start, start + _common_length(secret, text[start : start + len(secret)])
    for _, end in _find_whole(text, secret[-_FRAGMENT:]):
        before = text[max(0, end - len(secret)) : end]
        yield end - _common_length(secret[::-1], before[::-1]), end


def _common_length(one: str, other: str) -> int:
    """The length of the longest start that the two strings share."""
    differences = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def _start_of_partial(text: str, secret: str) -> int:
    """Where `text` ends in an unfinished `secret`, or `len(text)` if it does not."""
    start = max(0, len(text) - len(secret) + 1)
    while (start := text.find(secret[0], start)) >= 0:
        if secret.startswith(text[start:]):
            return start
        start += 1
    return len(text)

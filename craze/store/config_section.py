"""Reading one table of `config.toml` key by key, with one line for each mistake."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import fields
from typing import Any, TypeVar, cast

from craze.store.config_tables import ConfigTable, MessageLimits, NotificationSettings
from craze.system.terminal_text import row_text
from protocol.patterns import lazy_pattern

T = TypeVar("T")
_Settings = TypeVar("_Settings", NotificationSettings, MessageLimits)
_NAME = lazy_pattern(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,63}")
_ON, _OFF = ("", "1", "true", "yes", "on"), ("0", "false", "no", "off")


class TableReader:
    """Reads one TOML table. Its mistakes are added to a list that all sections share."""

    def __init__(self, table: Mapping[str, object], prefix: str, problems: list[str]) -> None:
        self._table, self._prefix, self._problems = table, prefix, problems
        self._known: list[str] = []

    def value(self, key: str, read: Callable[[object], T], default: T) -> T:
        """Read one key with `read`. A bad value is reported, and gives `default`."""
        self._known.append(key)
        try:
            return read(self._table[key]) if key in self._table else default
        except ValueError as error:
            self._problems.append(self._line(key, f"{error}; using the default"))
            return default

    def section(self, key: str) -> "TableReader":
        return TableReader(self.value(key, _table, {}), f"{self._prefix}{key}.", self._problems)

    def settings(self, kind: type[_Settings]) -> _Settings:
        """Read the whole table into a class whose fields each name their reader."""
        values = {f.name: self.value(f.name, f.metadata["read"], f.default) for f in fields(kind)}
        self._problems += self.misspellings()
        return kind(**cast(dict[str, Any], values))

    def switch(self, key: str, feature: str, environ: Mapping[str, str]) -> bool:
        """Read a feature's on/off key and its variable.

        The feature is off if either of them says so, or cannot be understood.
        """
        self._known.append(key)
        variable = f"CRAZE_{key.upper()}"
        from_environ, written = (
            environ.get(variable, "").strip().lower(),
            self._table.get(key, True),
        )
        if from_environ in _OFF or written is False:
            return False
        if from_environ not in _ON:
            self._problems.append(f"{feature} off: {variable} must be 1, true, 0 or false")
        elif written is not True:
            self._problems.append(f"{feature} off: {key} in config.toml must be true or false")
        return from_environ in _ON and written is True

    def entries(self, key: str, read: Callable[[str, object], T]) -> dict[str, T]:
        """Read a table of named entries. A bad entry is reported and left out."""
        entries = {}
        for name, value in self.section(key)._table.items():
            try:
                if not _NAME.fullmatch(name):
                    raise ValueError("a name is up to 64 letters, digits, '.', '_' and '-'")
                entry = entries[name] = read(name, value)
            except ValueError as error:
                self._problems.append(self._line(f"{key}.{name}", f"is ignored: {error}"))
                continue
            for stray in entry.unknown if isinstance(entry, ConfigTable) else ():
                self._problems.append(self._line(f"{key}.{name}.{stray}", "is not a setting"))
        return entries

    def misplaced(self, settings: Collection[str]) -> Iterator[tuple[str, object]]:
        """Report, remove and yield each of `settings` that is in a table below this one.

        People append a line to the file, and TOML puts it into the file's last table.
        """
        tables = [(name, each) for name, each in self._table.items() if isinstance(each, dict)]
        for path, table in tables:  # The list grows: recursion would fail on deep nesting.
            names_are_free = path.rpartition(".")[2] in ("keys", "env", "headers")
            for key, value in list(table.items()):
                if isinstance(value, dict):
                    tables.append((f"{path}.{key}"[-80:], value))
                elif key in settings and not (names_are_free and isinstance(value, str | list)):
                    fault = f"is misplaced in [{row_text(path, 80)}]; move it above the first table"
                    self._problems.append(self._line(key, fault))
                    yield key, table.pop(key)

    def misspellings(self) -> list[str]:
        """A line for each unknown key that resembles a known one.

        Other unknown keys are not reported, since they may belong to another release.
        """
        unknown = [key for key in self._table if key not in self._known]
        if not unknown:
            return []
        from difflib import get_close_matches

        return [
            self._line(key, f"is not a setting; did you mean {meant}?")
            for key in unknown
            for meant in get_close_matches(key.lower(), self._known, n=1, cutoff=0.8)
            if meant not in self._table
        ]

    def _line(self, key: str, fault: str) -> str:
        return f"config.toml: {self._prefix}{row_text(key, 80)} {fault}"


def _table(value: object) -> dict[str, object]:
    if not isinstance(value, dict):
        raise ValueError("must be a table")
    return value

"""`lazy_pattern`: a module's regular expression, compiled when it is first used.

A session's modules define about eighty, and a plain turn uses a tenth of them.
"""

import re
from functools import cached_property
from typing import Any, TypeVar, cast

Text = TypeVar("Text", str, bytes)
_defined: list["_LazyPattern"] = []


class _LazyPattern:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    @cached_property
    def compiled(self) -> re.Pattern[Any]:
        return re.compile(self.pattern, self._flags)

    def __getattr__(self, name: str) -> object:
        value = getattr(self.compiled, name)
        setattr(self, name, value)  # So later calls go straight to the compiled pattern.
        return value


def lazy_pattern(pattern: Text, flags: int = 0) -> re.Pattern[Text]:
    """`re.compile` for a constant. Call the result's methods: `re.sub` and its like refuse it."""
    _defined.append(lazy := _LazyPattern(pattern, flags))
    return cast("re.Pattern[Text]", lazy)


def compile_patterns() -> list[re.Pattern[Any]]:
    """Compile all that are defined by now, for a process that will fork."""
    return [each.compiled for each in _defined]

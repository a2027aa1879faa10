"""What a stored value may be, when its writers overlap and some are killed."""

from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(eq=False)
class _Write:
    value: object
    is_over: bool


class PossibleValues:
    """A write that returns replaces those that were over when it began. Any other may be lost."""

    def __init__(self, first):
        self._writes = [_Write(first, is_over=True)]
        self._history = []

    def __iter__(self):
        return (write.value for write in self._writes)

    def reading(self):
        """Return a function that gives each value that has been possible at some time since now."""
        now, count = [*self], len(self._history)
        return lambda: [*now, *self._history[count:]]

    @contextmanager
    def writing(self, value):
        replaced = [each for each in self._writes if each.is_over]
        self._writes.append(write := _Write(value, is_over=False))
        self._history.append(value)
        try:
            yield
        finally:
            write.is_over = True
        self._writes = [each for each in self._writes if each not in replaced]

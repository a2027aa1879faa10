"""How many clients are attached."""

from collections.abc import Iterator
from contextlib import contextmanager

from actors import Latest


class AttachedClients:
    def __init__(self, row_changes: Latest[int]) -> None:
        self.size = Latest(0)
        self.arrivals = 0
        self._row_changes = row_changes

    @contextmanager
    def seat(self) -> Iterator[None]:
        self.arrivals += 1
        self._grow(1)
        try:
            yield
        finally:
            self._grow(-1)

    def _grow(self, by: int) -> None:
        self.size.publish(self.size.value + by)
        self._row_changes.publish(self._row_changes.value + 1)

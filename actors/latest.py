"""A value that is published anew at each change, and that any number of tasks follow."""

from collections.abc import Callable
from typing import Generic, TypeVar, final

import trio

T = TypeVar("T")


@final
class Latest(Generic[T]):
    """A channel of size one that overwrites: a slow follower skips to the newest value."""

    def __init__(self, value: T) -> None:
        self._value = value
        self._followers = trio.lowlevel.ParkingLot()

    @property
    def value(self) -> T:
        return self._value

    def publish(self, value: T) -> None:
        self._value = value
        if self._followers:
            self._followers.unpark_all()

    async def wait_for(self, holds: Callable[[T], object]) -> T:
        """The first value seen, starting with the present one, for which `holds` is true."""
        if holds(self._value):  # Otherwise parking is the checkpoint.
            await trio.lowlevel.checkpoint()
        while not holds(self._value):
            await self._followers.park()
        return self._value

    async def wait_past(self, seen: T) -> T:
        """The first value that differs from `seen`."""
        return await self.wait_for(lambda value: value != seen)

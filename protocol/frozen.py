"""`@frozen`: a frozen dataclass that costs next to nothing until it is used.

`@dataclass(frozen=True)` compiles six methods, which takes a millisecond. A command defines
hundreds of messages and builds a few dozen, so that would be a third of its start. Here the
classes share their methods, and all else in `dataclasses` works on them as usual.
"""

import dataclasses
import operator
from collections.abc import Callable
from dataclasses import MISSING
from functools import cache, partial
from typing import Any, NoReturn, TypeVar, dataclass_transform, overload

T = TypeVar("T")


@overload
def frozen(cls: type[T], /) -> type[T]: ...
@overload
def frozen(*, kw_only: bool) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def frozen(cls: type[T] | None = None, /, *, kw_only: bool = False) -> Any:
    if cls is None:
        return partial(_freeze, kw_only=kw_only)
    return _freeze(cls, kw_only=False)


def _freeze(cls: type[T], *, kw_only: bool) -> type[T]:
    if hasattr(cls, "__post_init__"):
        raise TypeError("`frozen` does not call __post_init__")
    cls.__doc__ = cls.__doc__ or cls.__name__  # Or `dataclass` writes one, slowly.
    dataclasses.dataclass(cls, init=False, repr=False, eq=False, kw_only=kw_only)
    for name, method in _METHODS.items():
        if name not in vars(cls):
            setattr(cls, name, method)
    return cls


class _Signature:
    """What a generated `__init__` would accept, and the defaults that it would fill."""

    def __init__(self, cls: Any) -> None:
        fields = dataclasses.fields(cls)
        self._class = cls.__qualname__
        self._names = {each.name for each in fields}
        self._positional = [each.name for each in fields if not each.kw_only]
        self._defaults = {each.name: each.default for each in fields if each.default is not MISSING}
        self._factories = [
            (each.name, each.default_factory)
            for each in fields
            if each.default_factory is not MISSING
        ]

    def bind(self, args: tuple[object, ...], kwargs: dict[str, object]) -> dict[str, object]:
        given = dict(zip(self._positional, args, strict=False), **kwargs) if args else kwargs
        values = self._defaults | given
        for name, make in self._factories:
            if name not in given:
                values[name] = make()
        if len(given) != len(args) + len(kwargs):
            raise TypeError(f"{self._class} got too many arguments, or one twice")
        if values.keys() != self._names:
            raise TypeError(f"{self._class} lacks or refuses {sorted(values.keys() ^ self._names)}")
        return values


_signature = cache(_Signature)


@cache
def _comparer(cls: Any) -> Callable[[object], object]:
    names = [each.name for each in dataclasses.fields(cls) if each.compare]
    return operator.attrgetter("__class__", *names)


def _init(self: Any, /, *args: object, **kwargs: object) -> None:
    object.__setattr__(self, "__dict__", _signature(self.__class__).bind(args, kwargs))


def _equals(self: Any, other: Any) -> Any:
    values = _comparer(self.__class__)
    return values(self) == values(other) if other.__class__ is self.__class__ else NotImplemented


def _hash(self: Any) -> int:
    return hash(_comparer(self.__class__)(self))


def _show(self: Any) -> str:
    names = [each.name for each in dataclasses.fields(self) if each.repr]
    return f"{type(self).__qualname__}({', '.join(f'{n}={getattr(self, n)!r}' for n in names)})"


def _refuse(self: object, name: str, value: object = None) -> NoReturn:
    raise dataclasses.FrozenInstanceError(f"cannot change {name!r}")


_METHODS = {
    "__init__": _init,
    "__eq__": _equals,
    "__hash__": _hash,
    "__repr__": _show,
    "__setattr__": _refuse,
    "__delattr__": _refuse,
}

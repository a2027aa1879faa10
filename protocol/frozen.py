"""`@frozen`: a frozen dataclass that costs next to nothing until it is used.

`@dataclass(frozen=True)` compiles six methods, which takes a millisecond. A command defines
hundreds of messages and builds a few dozen, so that would be a third of its start. Here the
classes share their methods, and all else in `dataclasses` works on them as usual.
"""

import copy
import dataclasses
import operator
from collections.abc import Callable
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


@cache
def _draft_class(cls: Any) -> type:
    """A mutable twin, whose generated `__init__` checks the arguments and fills the defaults."""
    fields = [(each.name, each.type, copy.copy(each)) for each in dataclasses.fields(cls)]
    return dataclasses.make_dataclass(
        cls.__name__, fields, namespace={"__doc__": cls.__doc__}, repr=False, eq=False
    )


@cache
def _comparer(cls: Any) -> Callable[[object], object]:
    names = [each.name for each in dataclasses.fields(cls) if each.compare]
    return operator.attrgetter("__class__", *names)


def _init(self: Any, /, *args: object, **kwargs: object) -> None:
    object.__setattr__(self, "__dict__", _draft_class(self.__class__)(*args, **kwargs).__dict__)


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

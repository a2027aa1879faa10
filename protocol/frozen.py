"""`@frozen`: a frozen dataclass that costs next to nothing until it is used.

`@dataclass(frozen=True)` compiles six methods, which takes a millisecond. A command defines
hundreds of messages and builds a few dozen, so that would be a third of its start. Here the
classes share their methods, and only a class that is built compiles anything: one small function.

The result is a real dataclass: `fields`, `replace` and `match` work on it, and it compares, hashes
and prints like one. It differs from `@dataclass(frozen=True)` in these ways:

- `kw_only` is the only option. There is no `slots`, `order` or `eq=False`.
- `__post_init__` is refused, and `InitVar` and `field(init=False)` are not supported.
- `inspect.signature` shows `(*args, **kwargs)`. mypy does see the fields.
- Fields in an impossible order are reported when the first instance is built, not at import.
- A class without a docstring gets its name as one, not its signature.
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
    cls.__doc__ = cls.__doc__ or cls.__name__  # Otherwise `dataclass` writes one, slowly.
    dataclasses.dataclass(cls, init=False, repr=False, eq=False, kw_only=kw_only)
    for name, method in _METHODS.items():
        if name not in vars(cls):
            setattr(cls, name, method)
    return cls


@cache
def _binder(cls: Any) -> Callable[..., dict[str, object]]:
    """A function from a class's arguments to its fields. Python itself checks the call."""
    positional: list[str] = []
    keywords: list[str] = []
    values = []
    scope: dict[str, object] = {"_MISSING": MISSING}
    for each in dataclasses.fields(cls):
        parameter = value = name = each.name
        if each.default is not MISSING:
            scope[f"_{name}"], parameter = each.default, f"{name}=_{name}"
        elif each.default_factory is not MISSING:
            scope[f"_{name}"], parameter = each.default_factory, f"{name}=_MISSING"
            value = f"_{name}() if {name} is _MISSING else {name}"
        (keywords if each.kw_only else positional).append(parameter)
        values.append(f"{name!r}: {value}")
    parameters = ", ".join([*positional, "*", *keywords] if keywords else positional)
    source = f"lambda {parameters}: {{{', '.join(values)}}}"
    bind: Callable[..., dict[str, object]] = eval(source, scope)
    bind.__qualname__ = cls.__qualname__  # For the `TypeError` of a wrong call.
    return bind


@cache
def _comparer(cls: Any) -> Callable[[object], object]:
    names = [each.name for each in dataclasses.fields(cls) if each.compare]
    return operator.attrgetter("__class__", *names)


def _init(self: Any, /, *args: object, **kwargs: object) -> None:
    object.__setattr__(self, "__dict__", _binder(self.__class__)(*args, **kwargs))


def _equals(self: Any, other: Any) -> Any:
    values = _comparer(self.__class__)
    return values(self) == values(other) if other.__class__ is self.__class__ else NotImplemented


def _hash(self: Any) -> int:
    return hash(_comparer(self.__class__)(self))


def _repr(self: Any) -> str:
    names = [each.name for each in dataclasses.fields(self) if each.repr]
    return f"{type(self).__qualname__}({', '.join(f'{n}={getattr(self, n)!r}' for n in names)})"


def _refuse_change(self: object, name: str, value: object = None) -> NoReturn:
    raise dataclasses.FrozenInstanceError(f"cannot change {name!r}")


_METHODS = {
    "__init__": _init,
    "__eq__": _equals,
    "__hash__": _hash,
    "__repr__": _repr,
    "__setattr__": _refuse_change,
    "__delattr__": _refuse_change,
}

"""`@frozen`: a frozen dataclass that costs next to nothing until it is used.

`@dataclass(frozen=True)` compiles six methods, which takes a millisecond. A command defines
hundreds of messages and builds most of them once or never, so that would be a third of its start.
Here the classes share their methods, most have their fields read only when something asks for them,
and only one that is built often compiles its `__init__`.

The result is a real dataclass: `fields`, `replace` and `match` work on it, and it compares, hashes
and prints like one. It differs from `@dataclass(frozen=True)` in these ways:

- `kw_only` is the only option. There is no `slots`, `order` or `eq=False`.
- `__post_init__` is refused, and `InitVar` and `field(init=False)` are not supported.
- `inspect.signature` shows the fields only once `__init__` is compiled. mypy always sees them.
  Cyclopts reads that signature, so a class of flags is an ordinary dataclass.
- A mutable default, or fields in an impossible order, are left to the linters and to later use.
- A class without a docstring gets its name as one, not its signature.
"""

import dataclasses
import itertools
import operator
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, dataclass_transform, overload

T = TypeVar("T")
_new, _set = object.__new__, object.__setattr__
_CALLS_BEFORE_COMPILING = 12
"""Compiling an `__init__` costs about as much as this many calls of `_bind`."""
_reading = threading.RLock()
"""`dataclass` fails if another thread adds to the class meanwhile. It also reads the bases."""


@overload
def frozen(cls: type[T], /) -> type[T]: ...
@overload
def frozen(*, kw_only: bool) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def frozen(cls: type[T] | None = None, /, *, kw_only: bool = False) -> Any:
    if cls is None:
        return partial(_freeze, kw_only=kw_only)
    return _freeze(cls, kw_only=False)


if TYPE_CHECKING:  # mypy checks the names and types of the changes only for this one.
    from dataclasses import replace as replace
else:

    def replace(original, /, **changes):
        """`dataclasses.replace` for code that runs per event: a copy, with no `__init__`.

        It would copy what a `cached_property` has stored too, so it is not for a class with one.
        """
        changed = _new(type(original))
        _set(changed, "__dict__", original.__dict__ | changes)
        return changed


def _freeze(cls: type[T], *, kw_only: bool) -> type[T]:
    if hasattr(cls, "__post_init__"):
        raise TypeError("`frozen` does not call __post_init__")
    cls.__doc__ = cls.__doc__ or cls.__name__  # Otherwise `dataclass` writes one, slowly.
    own = vars(cls)
    # `dataclass` replaces each `field(...)` with its default, which others may read at any time.
    if dataclasses.Field in map(type, own.values()):
        _read_fields(cls, kw_only)
    else:
        for name in ("__dataclass_fields__", "__match_args__"):
            setattr(cls, name, _Unread(cls, name, kw_only))
    for name, method in (*_METHODS.items(), ("__init__", _first_init(cls))):
        if name not in own:
            setattr(cls, name, method)
    return cls


def _read_fields(cls: Any, kw_only: bool) -> None:
    dataclasses.dataclass(cls, init=False, repr=False, eq=False, kw_only=kw_only)
    positional = tuple(each.name for each in dataclasses.fields(cls) if not each.kw_only)
    cls.__match_args__ = positional  # type: ignore[misc]  # `dataclass` leaves an `_Unread` there


class _Unread:
    """Stands for an attribute that `_read_fields` sets, and calls that when it is looked up."""

    def __init__(self, cls: type, name: str, kw_only: bool) -> None:
        self._cls, self._name, self._kw_only = cls, name, kw_only

    def __get__(self, instance: object, owner: type) -> object:
        with _reading:
            if vars(self._cls)[self._name] is self:
                _read_fields(self._cls, self._kw_only)
        return getattr(self._cls, self._name)


def compile_init(cls: Any) -> None:
    """Do now what a frozen class would do once it is built often. Other classes are left alone."""
    if getattr(vars(cls).get("__init__"), "__module__", "") == __name__:
        cls.__init__ = _compile_init(cls)


def _first_init(cls: Any) -> Callable[..., None]:
    """An `__init__` for the first few instances, which then leaves a compiled one in its place.

    A wrong call goes to the compiled one too, so that Python says what is wrong.
    """
    calls = itertools.count()

    def init(self: object, /, *args: object, **kwargs: object) -> None:
        values = _bind(cls, args, kwargs) if next(calls) < _CALLS_BEFORE_COMPILING else None
        if values is None:
            cls.__init__ = _compile_init(cls)
            cls.__init__(self, *args, **kwargs)
        else:
            _set(self, "__dict__", values)

    return init


def _bind(
    cls: Any, args: Sequence[object], kwargs: Mapping[str, object]
) -> dict[str, object] | None:
    """Each field's value in this call, or None if the arguments do not fit the fields."""
    given = dict(zip(cls.__match_args__, args, strict=False), **kwargs)
    if len(given) < len(args) + len(kwargs):
        return None
    values = {}
    for each in dataclasses.fields(cls):
        if (value := given.pop(each.name, each.default)) is MISSING:
            if each.default_factory is MISSING:
                return None
            value = each.default_factory()
        values[each.name] = value
    return None if given else values


def _compile_init(cls: Any) -> Callable[..., None]:
    """An `__init__` that sets all the fields in one step. Python itself checks the call."""
    positional = ["_self"]
    keywords: list[str] = []
    values = []
    scope: dict[str, object] = {"_MISSING": MISSING, "_set": _set}
    for each in dataclasses.fields(cls):
        parameter = value = name = each.name
        default = f"_default_{name}"
        if each.default is not MISSING:
            scope[default], parameter = each.default, f"{name}={default}"
        elif each.default_factory is not MISSING:
            scope[default], parameter = each.default_factory, f"{name}=_MISSING"
            value = f"{default}() if {name} is _MISSING else {name}"
        (keywords if each.kw_only else positional).append(parameter)
        values.append(f"{name!r}: {value}")
    parameters = ", ".join([*positional, "*", *keywords] if keywords else positional)
    source = f"lambda {parameters}: _set(_self, '__dict__', {{{', '.join(values)}}})"
    init: Callable[..., None] = eval(source, scope)
    init.__qualname__ = cls.__qualname__  # For the `TypeError` of a wrong call.
    return init


@cache
def _comparer(cls: Any) -> Callable[[object], object]:
    names = [each.name for each in dataclasses.fields(cls) if each.compare]
    return operator.attrgetter("__class__", *names)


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
    "__eq__": _equals,
    "__hash__": _hash,
    "__repr__": _repr,
    "__setattr__": _refuse_change,
    "__delattr__": _refuse_change,
}

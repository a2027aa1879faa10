"""`@frozen` against the decorator that it stands in for."""

import copy
import dataclasses
import inspect
import threading
from dataclasses import dataclass, field, replace
from functools import partial
from types import SimpleNamespace

import pytest

from protocol.frozen import compile_init, frozen
from protocol.frozen import replace as quick_replace


def classes(decorate):
    @decorate
    class Point:
        x: int
        y: int = 2
        seen: list = field(default_factory=list, compare=False, repr=False)

    @decorate(kw_only=True)
    class Labelled(Point):
        label: str

    @decorate
    class Empty:
        pass

    @decorate
    class Plain(Empty):
        n: int = 1

    return SimpleNamespace(Point=Point, Labelled=Labelled, Empty=Empty, Plain=Plain)


def matched(kinds):
    match kinds.Labelled(1, label="a"):
        case kinds.Point(x, y):
            return x, y


def outcome(use, decorate, is_compiled=False):
    kinds = classes(decorate)
    for kind in vars(kinds).values() if is_compiled else ():
        compile_init(kind)
    try:
        return repr(use(kinds))
    except (TypeError, dataclasses.FrozenInstanceError) as error:
        return type(error)


@pytest.mark.parametrize(
    "use",
    [
        lambda k: (k.Point(1), k.Point(y=3, x=4), k.Labelled(1, label="a"), k.Empty()),
        lambda k: k.Point(),
        lambda k: k.Point(1, x=1),
        lambda k: k.Point(1, z=1),
        lambda k: k.Labelled(1),
        lambda k: k.Empty(1),
        lambda k: vars(k.Labelled(label="a", seen=[0], x=1)),
        lambda k: [k.Point(x, y=3) for x in range(100)],
        lambda k: k.Labelled(1, 2, [], "a"),
        lambda k: k.Point(1).seen is k.Point(1).seen,
        lambda k: [k.Point(1) == each for each in (k.Point(1, 2, [0]), k.Point(1, 3), (1, 2))],
        lambda k: (k.Point(1) == k.Labelled(1, label=""), k.Empty() == k.Empty()),
        lambda k: len({k.Point(1), k.Point(1, 2, [0]), k.Point(2), k.Empty(), k.Empty()}),
        lambda k: hash(k.Point([])),
        lambda k: setattr(k.Point(1), "x", 2),
        lambda k: delattr(k.Point(1), "x"),
        lambda k: replace(k.Labelled(1, label="a"), y=5),
        lambda k: copy.deepcopy(k.Point(1)),
        lambda k: dataclasses.asdict(k.Labelled(1, label="a")),
        matched,
        lambda k: (k.Plain.__match_args__, k.Empty.__match_args__, k.Labelled.__match_args__),
        lambda k: (dataclasses.is_dataclass(k.Plain), k.Plain.n, hasattr(k.Point, "seen")),
        lambda k: [each.name for each in dataclasses.fields(type("Sub", (k.Plain,), {}))],
        lambda k: (k.Empty(), k.Plain(2)),
    ],
)
@pytest.mark.parametrize("is_compiled", [False, True])
def test_it_behaves_as_a_frozen_dataclass(use, is_compiled):
    assert outcome(use, frozen, is_compiled) == outcome(use, partial(dataclass, frozen=True))


def test_only_a_class_that_is_built_often_is_compiled():
    point = classes(frozen).Point
    point(0)
    assert "x" not in inspect.signature(point).parameters
    for x in range(100):
        point(x)
    assert "x" in inspect.signature(point).parameters


def test_a_hook_that_it_would_not_call_is_refused():
    with pytest.raises(TypeError, match="__post_init__"):
        frozen(type("Checked", (), {"__post_init__": print}))


def test_the_quick_replace_gives_what_the_standard_one_does():
    @frozen
    class Pair:
        left: int
        right: int = 0

    pair = Pair(1)
    assert quick_replace(pair, right=2) == replace(pair, right=2)
    assert pair == Pair(1, 0)


def test_a_thread_waits_for_the_one_that_is_reading_the_fields():
    readers, names = [], []

    class Watched(type):
        def __setattr__(cls, name, value):
            if name == "__dataclass_params__":
                readers.append(threading.current_thread())
                if len(readers) == 1:
                    second.start()
                    second.join(0.05)
            super().__setattr__(name, value)

    @frozen
    class Late(metaclass=Watched):
        x: int

    second = threading.Thread(target=lambda: names.extend(Late.__match_args__))
    assert Late(1).x == 1
    second.join(10)
    assert (readers, names) == ([threading.current_thread()], ["x"])

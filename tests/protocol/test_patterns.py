"""`lazy_pattern` against `re.compile`."""

import re

import pytest

from protocol import patterns
from protocol.patterns import compile_patterns, lazy_pattern


@pytest.mark.parametrize(
    "use",
    [
        lambda make: make(r"a(\d)", re.IGNORECASE).findall("A1 a2"),
        lambda make: make(rb"\d").sub(b"", b"a1"),
        lambda make: [each.fullmatch("b") is None for each in [make("a"), make("b")] * 2],
        lambda make: make("a+").pattern,
    ],
)
def test_it_behaves_as_a_compiled_pattern(use):
    assert use(lazy_pattern) == use(re.compile)


def test_nothing_is_compiled_until_it_is_asked_for(monkeypatch):
    monkeypatch.setattr(patterns, "_defined", [])
    unbalanced = lazy_pattern("(")
    with pytest.raises(re.error):
        unbalanced.match("")
    with pytest.raises(re.error):
        compile_patterns()

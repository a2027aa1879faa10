import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz.targets import TARGETS

MOSTLY_WORDS = st.lists(st.integers(128, 255), max_size=12).map(bytes)


@pytest.mark.parametrize("name", TARGETS)
@settings(max_examples=100)
@given(data=MOSTLY_WORDS | st.binary(min_size=10, max_size=60))
def test_any_input_is_read_or_refused(name, data):
    TARGETS[name](data)

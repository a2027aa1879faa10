import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz import file_targets, program_targets, proxy_targets, web_targets
from tests.fuzz.targets import TARGETS

MOSTLY_WORDS = st.lists(st.integers(128, 255), max_size=12).map(bytes)
INPUTS = MOSTLY_WORDS | st.binary(min_size=10, max_size=60)
WITH_IO = {each.__name__ for each in (file_targets, program_targets, proxy_targets, web_targets)}


def check(name, examples):
    @settings(max_examples=examples)
    @given(data=INPUTS)
    def run(data):
        TARGETS[name](data)

    run()


@pytest.mark.parametrize("name", TARGETS)
def test_any_input_is_read_or_refused(name):
    check(name, 8 if TARGETS[name].__module__ in WITH_IO else 40)


@pytest.mark.long
@pytest.mark.parametrize("name", TARGETS)
def test_many_more_inputs_are_read_or_refused(name):
    check(name, 150)

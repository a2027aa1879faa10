import time
import uuid

import pytest

from craze.system.ids import host_id, is_host_id, is_session_id, uuid7


def test_a_uuid7_starts_with_the_time():
    before, text, after = time.time_ns(), uuid7(), time.time_ns()
    parsed = uuid.UUID(text)
    assert (str(parsed), parsed.version, parsed.variant) == (text, 7, uuid.RFC_4122)
    assert before // 10**6 <= parsed.int >> 80 <= after // 10**6


def test_host_ids_are_well_formed_and_distinct():
    assert len({each for each in (host_id() for _ in range(50)) if is_host_id(each)}) == 50


@pytest.mark.parametrize("text", ["", ".", "..", "a/b", "a\n", "é", "x" * 129])
def test_what_is_unsafe_in_a_path_is_no_session_id(text):
    assert not is_session_id(text)
    assert is_session_id("a.b_C-" + "x" * 122)

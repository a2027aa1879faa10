"""`craze land`, killed at every git call that it makes."""

from itertools import count, takewhile

import pytest

from tests.tasks.killed_landing import kill_and_land_again


@pytest.mark.parametrize(("when", "squash"), [("before", False), ("after", True)])
def test_a_rerun_finishes_wherever_it_was_killed(world, when, squash):
    kills = (kill_and_land_again(world, "*", number, when, squash=squash) for number in count(1))
    assert len([*takewhile(bool, kills)]) > 30

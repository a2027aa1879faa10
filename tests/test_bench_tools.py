"""The benchmarks' arithmetic. They are not run here: no test depends on speed."""

import mmap

import psutil
import pytest

from tests.bench.figures import Figure, table
from tests.bench.measuring import paired_medians, timing, watching_pss


@pytest.mark.parametrize(
    ("aims", "met"),
    [
        ({}, None),
        ({"under": 7}, True),
        ({"under": 6}, False),
        ({"ratio_under": 4}, True),
        ({"under": 7, "ratio_under": 3}, False),
    ],
)
def test_a_figure_must_meet_each_aim(aims, met):
    assert Figure("x", 6, "s", baseline=2, **aims).met is met


def test_the_table_shows_figure_baseline_ratio_aim_and_verdict():
    figure = Figure("start", 0.3, "s", baseline=0.05, against="python", ratio_under=3)
    row = [cell.strip() for cell in table([figure]).splitlines()[2].strip("|").split("|")]
    assert row == ["start", "300 ms", "50 ms (python)", "6.00x", "under 3x", "NO"]


def test_samplers_take_turns_and_the_warm_up_is_dropped():
    results = iter([900, 900, 10, 1, 2, 20, 90, 9])
    assert paired_medians(lambda: next(results), lambda: next(results), runs=3) == [2, 20]


@pytest.mark.parametrize("command", ["false", "true"])
def test_a_command_that_fails_or_says_nothing_is_not_timed(world, command):
    with pytest.raises(AssertionError, match=command):
        timing(world, command, expect="done")()


def test_memory_that_is_taken_shows():
    # A mapping of its own, since the allocator may have that much at hand.
    with mmap.mmap(-1, 64 * 2**20) as taken, watching_pss([psutil.Process()]) as samples:
        for _ in range(64):
            taken.write(b"x" * 2**20)
    assert max(samples) - samples[0] > 32

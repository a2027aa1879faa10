"""`craze prompt`: a one-shot turn against the cost of its imports, and a flood."""

import sys

from tests.bench.figures import Figure
from tests.bench.measuring import FLOOR, paired_medians, timing


def measure(world):
    env = {"CRAZE_AGENT_BIN": "craze-fake-agent", "CRAZE_FAKE_SCRIPT": "bench"}

    def prompt(*words, expect):
        return timing(world, "craze", "prompt", *words, env=env, expect=expect)

    once, floor = paired_medians(
        prompt("hello", expect="hello"), timing(world, sys.executable, "-c", FLOOR)
    )
    yield Figure("prompt: one turn", once, "s", baseline=floor, against="imports", ratio_under=3)
    plain, lines = paired_medians(
        prompt("flood 100000", expect="99999"),
        prompt("--json", "flood 100000", expect="99999"),
        runs=3,
    )
    yield Figure("prompt: flood 100000", plain, "s", under=2)
    yield Figure("prompt --json: flood 100000", lines, "s", under=2)

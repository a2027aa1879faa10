"""Running Trio with a task order that a seed decides. Only here is its private API used."""

import random
from unittest.mock import patch

import trio
import trio.testing
from trio._core import _run


def run_seeded(seed, main, *args):
    """`trio.run` on the virtual clock. The same seed gives the same order of tasks."""
    with patch.multiple(_run, _ALLOW_DETERMINISTIC_SCHEDULING=True, _r=random.Random(seed)):
        return trio.run(main, *args, clock=trio.testing.MockClock(autojump_threshold=0))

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


def freeze(task):
    """In `before_task_step`: have the task sleep in place of that step. Returns how to wake it."""
    step, never = task._next_send, _run.WaitTaskRescheduled(lambda _: trio.lowlevel.Abort.FAILED)
    task._next_send_fn = lambda _: never
    return lambda: trio.lowlevel.reschedule(task, step)

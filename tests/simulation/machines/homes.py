"""Several machines in one process. They differ in their homes, which follow the running task."""

import os
from contextlib import contextmanager
from contextvars import ContextVar
from unittest.mock import patch

import trio

from tests.simulation.harness import empty_home

_home = ContextVar("home", default=None)


@contextmanager
def several_homes():
    """A folder for the homes of one run."""
    with empty_home() as folder, patch.dict(os.environ):
        yield folder


def _move_to(home):
    if home and os.environ["HOME"] != str(home):
        os.environ.update(HOME=str(home), CRAZE_HOME=str(home / ".craze"))


@contextmanager
def on_machine(home):
    """The block, and each task that it starts, has this home. It needs `Homes` to await."""
    token = _home.set(home)
    _move_to(home)
    try:
        yield
    finally:
        _home.reset(token)
        _move_to(_home.get())


class Homes(trio.abc.Instrument):
    def before_task_step(self, task):
        _move_to(task.context.get(_home))

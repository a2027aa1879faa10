"""What every simulation runs in: one thread, a home of its own, and no crash that goes unseen."""

import logging
import os
import re
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import trio

MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
"""A folder in which `fsync` costs nothing, if the system has one."""


class _Crashes(logging.Handler):
    """Supervisors log the crashes that they contain, and none may happen here."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def emit(self, record):
        if record.levelno >= logging.ERROR or record.exc_info:
            self.seen.append(self.format(record))


@contextmanager
def simulation(name, seed):
    """Raises the first thing that went wrong in the block, with a note on how to repeat it."""
    logging.getLogger().addHandler(crashes := _Crashes())
    try:
        with (
            patch.object(trio.to_thread, "run_sync", _without_thread),
            patch("trio._path.run_sync", _without_thread),
        ):
            try:
                yield
            finally:
                assert not crashes.seen, crashes.seen[0]
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        error.add_note(f"seed {seed}: python -m tests.simulation {seed} 1 --only {name}")
        raise error from None
    finally:
        logging.getLogger().removeHandler(crashes)


def is_caught(simulate, complaint, seeds=range(300)):
    """Whether some seed fails with this complaint. One fault may break other invariants too."""
    for seed in seeds:
        try:
            simulate(seed)
        except AssertionError as error:
            if re.search(complaint, str(error)):
                return True
    return False


@contextmanager
def empty_home():
    """A craze directory for one run. The cache is still in `HOME`, which must be temporary."""
    before = os.environ.get("CRAZE_HOME", "")
    with tempfile.TemporaryDirectory(dir=MEMORY) as folder:
        os.environ["CRAZE_HOME"] = folder
        try:
            yield Path(folder)
        finally:
            os.environ["CRAZE_HOME"] = before


async def _without_thread(function, *arguments, **_):
    """Virtual time would jump past a thread."""
    await trio.lowlevel.checkpoint()
    return function(*arguments)

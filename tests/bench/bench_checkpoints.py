"""What checkpoints add to a turn, in a repository of 20,000 files.

A turn takes two snapshots, and each reads every folder and every file's times, as `git status`
does once. The first also lists the ignored files, and the second writes an index and a tree.
"""

import itertools
import os
import time
from unittest.mock import patch

import trio

from tests.bench.figures import Figure
from tests.bench.measuring import paired_medians, seconds, timing
from tests.support.repository import repository, write
from tests.workspace.checkpoints.turns import Turns

FOLDERS, FILES_EACH = 1000, 20


def measure(world):
    files = {
        f"src/{folder // 50}/{folder}/file_{number}.py": f"VALUE = {folder}_{number}\n" * 100
        for folder, number in itertools.product(range(FOLDERS), range(FILES_EACH))
    }
    with patch.dict(os.environ, world.environment(), clear=True):
        turns, edits = Turns(repository(world.workspace, files)), itertools.count()
        time.sleep(1)  # git reads a file again if it was written in the second of its record.

        async def turn():
            await turns.begin()
            write(world.workspace, dict.fromkeys(list(files)[:5], f"edit {next(edits)}\n"))
            assert len((await turns.checkpointer.end()).files) == 5

        yield Figure("checkpoints: first turn, 20,000 files", seconds(lambda: trio.run(turn)), "s")
        later, status = paired_medians(
            lambda: seconds(lambda: trio.run(turn)), timing(world, "git", "status", expect="file_0")
        )
        [effort] = paired_medians(lambda: processor_seconds(lambda: trio.run(turn)))
    name = "checkpoints: a later turn, 20,000 files"
    yield Figure(name, later, "s", baseline=status, against="git status", ratio_under=2)
    yield Figure(f"{name}, processor time", effort, "s")


def processor_seconds(run):
    """With that of the gits, which run side by side."""
    before = sum(os.times()[:4])
    run()
    return sum(os.times()[:4]) - before

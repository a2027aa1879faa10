"""A world outside pytest, for the benchmarks and the screenshots."""

import os
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from unittest import mock

from craze.system.process_context import context_of
from tests.support.world import World, link_programs


@contextmanager
def temporary_world():
    """A world whose environment is this process's too, so a client here finds its hosts."""
    with tempfile.TemporaryDirectory(prefix="cz", dir="/tmp") as folder:
        root = Path(folder).resolve()
        home, runtime_dir, programs = (root / name for name in ("home", "run", "programs"))
        for path in (home, runtime_dir, programs):
            path.mkdir(mode=0o700)
        world = World(root, home=home, runtime_dir=runtime_dir, programs=link_programs(programs))
        with closing(world), mock.patch.dict(os.environ, world.env, clear=True):
            if context_of(os.getpid()):
                world.start_starter()
            yield world

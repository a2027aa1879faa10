"""Real files whose times follow the virtual clock.

A file that was written gets the virtual time as its mtime before the clock moves on. Nobody can set
a ctime, so `Path.stat` gives the mtime for it, or the time of the file's last rename.
"""

import os
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import trio

_EPOCH = 4_000_000_000
"""Later than any real time, so that a file which still has a real one has just been written."""
_stat = Path.stat


class _Status:
    def __init__(self, real, ctime):
        self._real, self.st_ctime = real, ctime

    def __getattr__(self, name):
        return getattr(self._real, name)


class FileTimes(trio.abc.Instrument):
    def __init__(self, *folders):
        """It covers these folders, which need not exist yet, and the files directly in them."""
        self._folders, self._renamed_at = {*map(str, folders)}, {}

    def now(self):
        return _EPOCH + trio.current_time()

    def rename(self, source, target):
        self._renamed_at[source.rename(target).stat().st_ino] = self.now()

    def before_io_wait(self, timeout):
        for folder in self._folders:
            with suppress(FileNotFoundError):
                for path in (folder, *(f"{folder}/{name}" for name in os.listdir(folder))):  # noqa: PTH208
                    self._stamp(path)

    @contextmanager
    def standing_in(self):
        trio.lowlevel.add_instrument(self)
        with (
            patch.multiple(time, time=self.now, time_ns=lambda: int(self.now() * 1e9)),
            patch.object(Path, "stat", lambda path, **how: self._status(path, **how)),
            patch.object(Path, "lstat", lambda path: self._status(path, follow_symlinks=False)),
        ):
            yield

    def _stamp(self, path):
        if os.lstat(path).st_mtime < _EPOCH:
            os.utime(path, (self.now(), self.now()))

    def _status(self, path, **how):
        if self._folders.isdisjoint((str(path), str(path.parent))):
            return _stat(path, **how)
        self._stamp(path)
        real = _stat(path, **how)
        return _Status(real, max(real.st_mtime, self._renamed_at.get(real.st_ino, 0)))

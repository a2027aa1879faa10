"""Run craze commands again and again, killing each run at a write that no earlier one died at.

    python killing.py SEED 'ps --all' 'search word'

A write is an open for writing, a rename, a removal or an SQL statement. A run dies at the first
of each kind in each store, and at one later that the seed picks. Each point is printed.
"""

import importlib
import os
import pickle
import random
import re
import signal
import sqlite3
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

from craze.cli.main import main

CHANGES = ("os.rename", "os.link", "os.remove", "os.rmdir", "os.truncate")


class Killer:
    def __init__(self, seed, done, report):
        self._seed, self._done, self._report = seed, done, report
        self._home, self._counts = str(Path.home() / ".craze"), Counter()

    def install(self):
        def traced(*args, **options):
            db = connect(*args, **options)
            db.set_trace_callback(lambda sql: self._statement(Path(args[0]).name, sql))
            return db

        connect, sqlite3.connect = sqlite3.connect, traced
        sys.addaudithook(self._audit)

    def _statement(self, name, sql):
        if re.match(r"\s*(ALTER|COMMIT|CREATE|DELETE|DROP|INSERT|REPLACE|UPDATE|VACUUM)", sql):
            self._reach(name + " " + " ".join(sql.split()[:3]))

    def _audit(self, event, args):
        is_write = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
        if (is_write or event in CHANGES) and str(args[0]).startswith(self._home):
            store = str(args[0]).removeprefix(f"{self._home}/").partition("/")[0]
            self._reach(f"{event} {store}", (args[0], args[2]) if is_write else None)

    def _reach(self, what, opening=None):
        kind = re.sub(r"[0-9a-f]{4,}|\d+", "N", what)
        self._counts[kind] += 1
        point = kind, self._counts[kind]
        later = random.Random(f"{self._seed} {kind}").randint(2, 8)
        if point[1] in (1, later) and point not in self._done:
            self._done.add(point)
            if (
                opening
            ):  # The worst moment is when the file is made or emptied, and not yet written.
                with suppress(OSError):
                    os.open(*opening, 0o600)
            os.write(self._report, pickle.dumps((point, list(sys.modules))))
            os.kill(os.getpid(), signal.SIGKILL)


def run_once(seed, words, done):
    """The point at which the command died, or None if it succeeded."""
    reading, writing = os.pipe()
    if (pid := os.fork()) == 0:
        os.dup2(2, 1)
        sys.argv = ["craze", *words]
        Killer(seed, done, writing).install()
        os._exit(main() or 0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        report = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status == (-signal.SIGKILL if report else 0), f"craze {words} ended with {status}"
    point, modules = pickle.loads(report) if report else (None, [])
    for name in modules:  # So the next run need not import them.
        if name.startswith(("craze.", "protocol.")):
            importlib.import_module(name)
    return point


if __name__ == "__main__":
    points = set()
    for command in sys.argv[2:]:
        while point := run_once(sys.argv[1], command.split(), points):
            points.add(point)
            print(command, point, flush=True)

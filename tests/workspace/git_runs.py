"""Counting the git processes that a world's commands start."""

import shutil


class GitRuns:
    def __init__(self, world):
        self._log = world.root / "git-runs"
        self._log.touch()
        real = shutil.which("git")
        world.program("git", f'#!/bin/sh\necho "$*" >> {self._log}\nexec {real} "$@"\n')

    def during(self, job, naming=""):
        """How many that have the word `naming` are started while `job` runs."""
        self._log.write_text("")
        job()
        return sum(naming in ("", *run.split()) for run in self._log.read_text().splitlines())

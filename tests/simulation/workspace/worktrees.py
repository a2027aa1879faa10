"""Worktrees that several processes make and remove at once, under few names, and are killed at it.

Creation, removal, `craze doctor` and git are real. Setup and teardown are models: the first starts
a service on the worktree's port, and the second ends it.
"""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import trio

from craze.errors import Failure
from craze.store.claims import claim_session
from craze.workspace.cleanup import find_leftovers, purge_workspace
from craze.workspace.shell import ShellResult
from craze.workspace.worktrees import ports, setup
from craze.workspace.worktrees.creation import create_worktree
from craze.workspace.worktrees.record import all_worktrees, record_path
from tests.simulation.harness import empty_home, simulation
from tests.simulation.processes import Processes, killed_after
from tests.simulation.seeded_random import SeededRandom
from tests.support.repository import commit, git, repository, write
from tests.support.scheduling import run_seeded

_HOST = "0" * 12
_REFUSALS = "is taken|command failed|running| has |^git: cannot change to"
"""The last comes from a removal that looks into a folder which another has made and removed."""


class _Run(Processes):
    def __init__(self, rng, root):
        super().__init__(rng, self._look)
        self.rng, self.root, self.seen = rng, repository(root, {"file": ""}), set()
        self._saved, self._in_use, self._with_work, self._services = set(), {}, {}, {}
        self._is_wild = True

    async def step(self):
        if self.rng.chance(0.04):  # One process stalls, and others overtake it.
            await trio.sleep(self.rng.uniform(0, 0.5))
        await super().step()

    async def in_thread(self, function, *arguments, **_):
        await self.step()
        result = function(*arguments)
        self._look()
        return result

    async def run_shell(self, command, directory, *, variables, **_):
        await self.step()
        port = variables["CRAZE_PORT"]
        if command == "setup":
            assert port not in self._services, "a port is still in use"
            self._services[port] = directory
        else:
            self._services.pop(port, None)
            assert directory not in self._services.values(), "another's teardown ran here"
        await self.step()
        return ShellResult(int(self._is_wild and self.rng.chance(0.1)), "")

    def _look(self):
        records = [*all_worktrees()]
        assert len({each.name for each in records}) == len(records), "two share a name"
        assert len({each.port for each in records}) == len(records), "two share their ports"
        assert all(each.is_dir() for each in self._services.values()), "teardown did not run"
        for complaint, kept in (("in use", self._in_use), ("with work", self._with_work)):
            for each in kept.values():
                record = record_path(each.session_id)
                parts = record, Path(each.path, "file"), self.root / ".git/refs/heads" / each.branch
                assert all(map(Path.exists, parts)), f"a worktree {complaint} was removed"

    async def _as_a_process(self, job, *arguments):
        with killed_after(self.rng.randrange(self.rng.choice([50, 500]))):
            try:
                await job(*arguments)
            except Failure as failure:
                if not (found := re.search(_REFUSALS, str(failure))):
                    raise AssertionError(str(failure)) from None
                self.seen.add(found[0].strip())

    async def _host(self, id):
        name = {self.rng.choice(["name", "suggestion", "suggestion"]): "fix"}
        with claim_session(id, _HOST):
            worktree, path = await create_worktree(str(self.root), id, setup="setup", **name)
            self._saved.add(id)
            self._in_use[id] = worktree
            self.seen.add(worktree.name)
            if leave_work := self.rng.choice([write, commit, None, None, None]):
                leave_work(path, {"work": id})
                self._with_work[id] = worktree
            await trio.sleep(self.rng.uniform(0, 0.2))
            del self._in_use[id]
            if not leave_work and self.rng.chance(0.4):
                self._remove_by_hand(worktree)

    def _remove_by_hand(self, worktree):
        del self._services[str(worktree.port)]
        shutil.rmtree(worktree.path)
        git(self.root, "worktree", "prune")
        git(self.root, "branch", "-D", worktree.branch)

    async def _purge(self, id, force=False):
        with claim_session(id, _HOST):
            await purge_workspace(id, force=force)
            self._saved.discard(id)

    async def _doctor(self):
        for leftover in await find_leftovers({*self._saved}):
            if leftover.repair:
                await leftover.repair()
                self.seen.add("repaired")

    async def _live(self, id):
        await trio.sleep(self.rng.choice([0, self.rng.uniform(0, 0.8)]))
        await self._as_a_process(self._host, id)
        for _ in range(self.rng.randrange(3)):
            await trio.sleep(self.rng.uniform(0, 0.3))
            await self._as_a_process(*self.rng.choice([(self._purge, id)] * 2 + [(self._doctor,)]))

    async def main(self):
        async with trio.open_nursery() as processes:
            for _ in range(self.rng.few(2, 6)):
                processes.start_soon(self._live, self.rng.name("session-"))
        self._is_wild = False
        for each in [*all_worktrees()]:
            # One that a kill left half made may need force, since its files seem to be deleted.
            force = each.session_id not in self._saved | self._with_work.keys()
            with suppress(Failure):
                await self._purge(each.session_id, force)
        self._look()
        kept = sorted(each.name for each in self._with_work.values())
        for folder in ("worktrees/*-*/", "code/.git/refs/heads/craze/", "code/.git/worktrees/"):
            left = [*self.root.parent.glob(f"{folder}fix*")]
            assert len(left) == len(kept), f"something is left in {folder}"
        assert sorted(each.name for each in all_worktrees()) == kept, "a record is left"


def simulate_worktrees(seed):
    """Return the names that were given, and a word for each kind of refusal or repair."""
    with (
        simulation("worktrees", seed),
        empty_home() as home,
        patch.dict(os.environ, HOME=str(home)),
    ):
        (home / "config.toml").write_text('[worktree]\nteardown = "teardown"\n')
        run = _Run(SeededRandom(seed), home / "code")
        with (
            run.standing_in(),
            patch.object(trio.to_thread, "run_sync", run.in_thread),
            patch("trio._path.run_sync", run.in_thread),
            patch.object(setup, "run_shell", run.run_shell),
            # Every search for ports starts at one block, and the machine's own ports do not count.
            patch.multiple(ports, zlib=SimpleNamespace(crc32=lambda _: 0), _is_unused=bool),
        ):
            run_seeded(seed, run.main)
        return run.seen

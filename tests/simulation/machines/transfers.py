"""Real work on another machine, carried there and brought home by two commands at once.

Both sides are real, and so is git. The link drops and either side is killed, while the agent takes
turns there and the user works in the copy here. Those two are models. Each change is one file.

The copy is looked at after every program, since it is all that is left if the machine is lost then.
"""

import os
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import trio

from craze.client.machines.carry import carry_commit, remember_session
from craze.client.machines.machine import Machine
from craze.errors import Failure
from craze.store.config_tables import MachineConfig
from craze.store.copies import copy_of
from craze.store.index import restore_rows
from craze.store.journal_lines import DiagNote, JournalHeader
from craze.store.paths import journal_dir
from craze.store.turn_results import ResultsState, ResultStore
from craze.tasks import bring_home, transfer_server
from craze.workspace.landing.blocked import Blocked
from craze.workspace.worktrees.creation import create_worktree
from protocol.codec import encode
from protocol.control.results import TurnResult
from protocol.times import format_time
from protocol.transcript.results import summary_of
from tests.simulation.harness import simulation
from tests.simulation.machines.far_link import FarLink
from tests.simulation.machines.homes import Homes, on_machine, several_homes
from tests.simulation.processes import DATES, killed_after
from tests.simulation.seeded_random import SeededRandom
from tests.store.rows import row
from tests.support.repository import commit, git, repository, write
from tests.support.scheduling import run_seeded

SESSION = "01900000-0000-7000-8000-000000000001"
_BOX = Machine("box", MachineConfig(command=("env",)))
_COMMIT = ("commit", "--allow-empty", "--message=work")


def _files(folder, kind):
    return {path.name for path in folder.glob(f"{kind}*")}


class FarAgent:
    """`history` has its files after each change. A change may undo the one before it."""

    def __init__(self, rng):
        self._rng, self.history, self.turns, self.is_busy = rng, [{"agent"}], 0, False
        self.path = self.journal = None

    async def start(self, carried):
        _, self.path = await create_worktree(carried.directory, SESSION, base=carried.base)
        restore_rows([row("p", craze_id=SESSION, cwd=str(self.path))])
        self.journal, now = journal_dir(self.path) / "1.jsonl", format_time(time.time())
        header = JournalHeader(ts=now, incarnation="1", provider="demo", cwd=str(self.path))
        named = DiagNote(ts=now, kind="craze_session", fields={"crazeSessionId": SESSION})
        write(self.journal.parent, {"1.jsonl": encode(header) + b"\n" + encode(named) + b"\n"})

    async def require_idle(self, session):
        if self.is_busy:
            raise Blocked("busy", "it is in the middle of a turn")

    async def work(self):
        for _ in range(self._rng.randint(2, 4)):
            self.is_busy = True
            await trio.sleep(1)
            undoes = len(self.history) > 1 and self._rng.chance(0.5)
            self.take_turn(undoes=undoes, commits=self._rng.chance(0.3))
            await trio.sleep(self._rng.choice([0, 0, 1]))
            self.is_busy = False
            await trio.sleep(self._rng.choice([0.1, 2, 4, 8]))

    def take_turn(self, *, undoes=False, commits=False):
        now = self.history[-1]
        self.history.append(self.history[-2] if undoes else now | {self._rng.name("agent-")})
        write(self.path, {name: None if name in now else name for name in now ^ self.history[-1]})
        if commits:
            git(self.path, "add", "--all")
            git(self.path, *_COMMIT)
        self.turns += 1
        with self.journal.open("ab") as journal:
            journal.write(b'{"type":"words","text":"%s"}\n' % (b"a" * self._rng.randrange(2000)))
        store, result = ResultStore(SESSION), TurnResult(number=self.turns, status="completed")
        store.save_result(self.turns, result)
        store.save_state(ResultsState(count=self.turns, last=summary_of(result)))


class TwoMachines:
    def __init__(self, rng, folder, far_tasks):
        self.rng, self.home, self.far_home = rng, folder / "here", folder / "there"
        self.agent, self.edits, self.seen, self.edit_odds = FarAgent(rng), set(), Counter(), 0
        self.link = FarLink(rng, self.far_home, far_tasks, self.check, self._work_in_the_copy)
        self.checkout = repository(self.home / "code", {"agent": "agent"})
        self.far_home.mkdir()
        self.copy = self._journal = None
        self._reached, self._journaled, self._committed = 0, b"", {}

    async def start(self):
        with killed_after(self.link.steps_to_live(30)), suppress(Failure):
            await carry_commit(_BOX, str(self.checkout))
        odds, self.link.trouble_odds = self.link.trouble_odds, 0
        carried = await carry_commit(_BOX, str(self.checkout))
        with on_machine(self.far_home):
            await self.agent.start(carried)
        remember_session(_BOX, SESSION)
        self.link.trouble_odds = odds

    def take_turn(self, **how):
        with on_machine(self.far_home):
            self.agent.take_turn(**how)

    def _work_in_the_copy(self):
        if not (self.copy and self.rng.chance(self.edit_odds)):
            return
        self.edits.add(name := self.rng.name("user-"))
        write(self.copy, {name: name})
        if self.rng.chance(0.6):  # As `craze sync` does, which may leave its merge under way.
            git(self.copy, "add", "--all")
            git(self.copy, *_COMMIT)
            commit(self.checkout, {(name := self.rng.name("user-")): name})
            git(self.copy, "merge", "--no-ff", self.rng.choice(["--commit", "--no-commit"]), "main")

    def check(self):
        if not self.agent.journal:
            return
        there = _files(self.agent.path, "agent")
        assert there == self.agent.history[-1], "the agent's work was overwritten"
        self._check_branch(self.agent.path)
        with on_machine(self.home):
            if not self.copy and (copy := copy_of(SESSION)) and copy.agreed:
                self.copy = Path(copy.workspace)
                self._journal = journal_dir(self.copy) / self.agent.journal.name
            if self.copy:
                self._check_copy()

    def _check_copy(self):
        files, history = _files(self.copy, "agent"), self.agent.history
        assert files in history[self._reached :], "the copy went back, or is no state that was"
        self._reached = history.index(files, self._reached)
        self._check_branch(self.copy)
        before = self._journaled
        self._journaled = self._journal.read_bytes() if self._journal.exists() else b""
        assert self._journaled.startswith(before), "the journal went back"
        assert self.agent.journal.read_bytes().startswith(self._journaled), "the journal differs"
        store = ResultStore(SESSION)
        assert not store.state().count or store.result(), "the newest result is missing"

    def _check_branch(self, worktree):
        """Nobody deletes the user's files. A landing would, if the branch had one and they not."""
        git_dir = Path((worktree / ".git").read_text().split()[1]).parent.parent
        tip = (git_dir / "refs/heads/craze" / worktree.name).read_text().strip()
        if tip not in self._committed:
            names = git(worktree, "ls-tree", "--name-only", tip).split()
            self._committed[tip] = {name for name in names if name.startswith("user")}
        assert self._committed[tip] <= _files(worktree, "user"), "a committed file seems deleted"

    async def bring_home(self):
        began, turns = trio.current_time(), self.agent.turns
        await bring_home.bring_home(SESSION, lambda _: self.seen.update(["kept"]))
        self.check()
        assert self.copy, "a command went on with half a copy"
        if trio.current_time() < began + 3:  # After that it takes what another command brought.
            has_files = _files(self.copy, "agent") in self.agent.history[turns:]
            assert has_files, "the files of an ended turn did not come"
            assert ResultStore(SESSION).state().count >= turns, "an ended turn did not come"

    async def run_commands(self):
        for _ in range(self.rng.randint(2, 3)):
            await trio.sleep(self.rng.uniform(0, 4))
            with killed_after(self.link.steps_to_live(50)) as life:
                try:
                    await self.bring_home()
                except Failure:
                    self.seen["failed"] += 1
            self.seen["killed"] += life.was_killed

    async def run_agent(self):
        with on_machine(self.far_home):
            await self.agent.work()

    async def catch_up(self):
        self.link.trouble_odds = self.edit_odds = 0
        await trio.sleep(5)  # For what still runs there.
        try:
            await self.bring_home()
        except Failure as failure:
            raise AssertionError(f"a rerun failed: {failure}") from None
        there, heads = self.agent.path, ("rev-parse", "--revs-only", "HEAD", "MERGE_HEAD")
        assert _files(self.copy, "") == _files(there, ""), "a rerun left other files"
        assert git(self.copy, *heads) == git(there, *heads), "a rerun left another branch"
        assert self._journaled == self.agent.journal.read_bytes(), "a rerun left the journal behind"
        kept = git(self.copy, "rev-list", "--objects", "--glob=refs/craze/*/replaced-*").split()
        assert self.edits <= {*kept, *_files(there, "user")}, "the user's work was overwritten"
        self.seen["sent"] += len(_files(there, "user"))


async def play(rng, folder, story):
    trio.lowlevel.add_instrument(Homes())
    async with trio.open_nursery() as far_tasks:
        both = TwoMachines(rng, folder, far_tasks)
        with (
            on_machine(both.home),
            both.link.standing_in(),
            patch.object(transfer_server, "require_idle", both.agent.require_idle),
            patch.object(transfer_server, "_RECORD_BYTES", rng.choice([1500, 10**6, 10**6])),
        ):
            await story(both)
            await both.catch_up()
    return both.seen


async def _wild_day(both):
    both.link.trouble_odds = both.rng.choice([0.04, 0.1])
    both.edit_odds = both.rng.choice([0, 0.2, 0.4])
    await both.start()
    async with trio.open_nursery() as parties:
        for party in (both.run_agent, both.run_commands, both.run_commands):
            parties.start_soon(party)


def simulate_transfers(seed, story=_wild_day):
    """Return how often a command was `killed` or `failed`, and the user's work `sent` or `kept`."""
    with simulation("transfers", seed), patch.dict(os.environ, DATES), several_homes() as folder:
        return run_seeded(seed, play, SeededRandom(seed), folder, story)

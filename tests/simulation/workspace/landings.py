"""Landings, syncs and dry runs at once, which are killed, while their sessions get new turns.

The commands and the sessions' hosts are real. So is git, since a model would have to merge. The
user, the agents and the check are models.
"""

import os
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from functools import partial
from unittest.mock import patch

import trio

from actors import Latest
from craze.client.follow.context import Deadline, FollowContext, FollowFailed
from craze.client.follow.send import MayHaveArrived, send_and_follow
from craze.client.follow.wait_for_task import read_landing_progress
from craze.client.locator import LocalLocator
from craze.tasks import land, sync, trial
from craze.workspace.landing import worktree_shell
from craze.workspace.shell import ShellResult
from craze.workspace.worktrees import scratch
from tests.simulation.harness import empty_home, simulation
from tests.simulation.processes import DATES, Processes, killed_after
from tests.simulation.seeded_random import SeededRandom
from tests.simulation.workspace.landing_repository import NEW_TURN, Repository, WorktreeAgent
from tests.simulation.workspace.live_session import LiveSessions, now
from tests.support.repository import contents, git
from tests.support.scheduling import run_seeded
from tests.tasks.landing_shop import IDENTITY

_CHECK = "at-most-one-clash"
_CUES = (
    *("add --all", "commit --quiet", "merge --quiet", "craze: squash", _CHECK, "--others"),
    *("-m craze refs", "--ff-only", "merge --quit", "read-tree", "a look", *["the stop"] * 3),
)
"""Steps at which a new turn could do most harm. A run favours a few, or it would seldom hit one."""
_command = ContextVar("command", default=None)


@dataclass
class _Command:
    session: object
    is_trial: bool = False
    has_moved_the_target: bool = False
    calls_since_the_move: int = 0
    written: set = field(default_factory=set)
    """What the session's agent had written at this command's last program or call to it."""


class _Run(Processes):
    def __init__(self, rng, home):
        super().__init__(rng, self._after_program)
        self.rng, self.repository = rng, Repository(rng, home / "code")
        self.sessions, self.agents, self.seen = LiveSessions(self._before_dial), {}, []
        self._prompts, self._cues = rng.choice([0, 1, 3, 3]), rng.sample(_CUES, 4)
        self._finished, self._before, self._people = set(), None, None

    # What a command meets outside its own process.

    async def step(self):
        await super().step()
        if (command := _command.get()) and command.is_trial:
            self._before = self._branches_and_files()

    async def run(self, command, **options):
        await self._perhaps_prompt(" ".join(command))
        return await super().run(command, **options)

    async def run_shell(self, command, directory, **_):
        if command.endswith(_CHECK):
            await self._perhaps_prompt(command)
            await self.step()
            return await self.repository.check(directory, is_trial=_command.get().is_trial)
        done = await self.run(["/bin/sh", "-c", command], env={}, cwd=directory)
        return ShellResult(done.returncode, done.stderr.decode())

    async def _before_dial(self):
        if command := _command.get():
            await self.step()
            command.calls_since_the_move += command.has_moved_the_target
            is_the_stop = command.calls_since_the_move == 2
            await self._perhaps_prompt("the stop" if is_the_stop else "a look")
            command.written = {*self.agents[command.session.id].wrote}

    def _after_program(self):
        has_moved = self.repository.look()
        if command := _command.get():
            command.has_moved_the_target |= has_moved
            command.written = {*self.agents[command.session.id].wrote}
            assert not command.is_trial or self._before == self._branches_and_files(), (
                "a dry run changed something"
            )

    def _branches_and_files(self):
        root, agents = self.repository.root, self.agents.values()
        branches = ["main", *(f"craze/{agent.name}" for agent in agents)]
        states = ["", *(f"worktrees/{agent.name}" for agent in agents)]
        files = [root / ".git/refs/heads" / name for name in branches]
        files += [root / ".git" / state / name for state in states for name in ("HEAD", "index")]
        folders = [root, *(agent.path for agent in agents)]
        return [each.read_bytes() for each in files], [*map(contents, folders)]

    async def _perhaps_prompt(self, step):
        """Have someone prompt the session just before this step, which may then be slow."""
        odds = 1 if step == "the stop" else 0.4 if any(cue in step for cue in self._cues) else 0.003
        if (command := _command.get()) and self._prompts and self.rng.chance(odds):
            self._prompts -= 1
            Context().run(self._people.start_soon, self._prompt, command.session)
            await trio.sleep(self.rng.uniform(0, self.rng.choice([0, 0.02, 0.3])))

    async def _prompt(self, session):
        context = FollowContext(LocalLocator(str), Deadline(Latest(0)))
        try:
            status = (await send_and_follow(context, session.id, NEW_TURN)).status
        except MayHaveArrived:  # The host was stopping, and had not accepted it.
            return
        except FollowFailed as failure:
            status = str(failure)
        assert status == "completed", f"a turn was cut off: {status}"

    # The commands, each with what its report must mean.

    async def _land(self, session, **options):
        _command.set(command := _Command(session))
        options = land.LandOptions(check=_CHECK, **options)
        result = await land.land(session, options, self.seen.append)
        self._heard(result)
        is_whole = command.written <= self.repository.landed
        if result.status == "landed":
            assert command.has_moved_the_target != result.already, "the report is untrue"
            assert is_whole or "newer work" in str(result.notes), "newer work went unreported"
            self._finished.add(session.id)
        else:
            assert not command.has_moved_the_target, f"the report is untrue: {result.line}"
        return result

    async def _sync(self, session):
        _command.set(_Command(session))
        target, path = self.repository.tip(), self.agents[session.id].path
        self._heard(result := await sync.sync(session, self.seen.append))
        assert result.reason or not git(path, "rev-list", f"HEAD..{target}"), (
            "a sync did not bring the target in"
        )

    async def _try(self, sessions):
        _command.set(_Command(sessions[0], is_trial=True))
        result = await trial.try_landing(sessions, land.LandOptions(check=_CHECK), self.seen.append)
        self.seen += result.lines
        assert all(each.reason != "error" for each in result.problems), result.lines

    def _heard(self, result):
        self.seen += [result.line, *result.notes]
        assert result.reason != "error", f"a failure has no reason: {result.line}"

    async def _be_a_terminal(self, session, sessions):
        rng = self.rng
        for _ in range(rng.few(1, 4)):
            await trio.sleep(rng.choice([0, rng.uniform(0, 1)]))
            landing = partial(self._land, session, squash=rng.chance(0.7), keep=rng.chance(0.2))
            others = [partial(self._sync, session), partial(self._try, sessions)]
            self._finished.discard(session.id)
            with killed_after(rng.randrange(rng.choice([150, 500, 5000]))):
                await rng.choice([landing] * 8 + others)()

    # The run.

    async def _add_session(self):
        agent = WorktreeAgent(self.repository, self.rng.name("work-"))
        session = await self.sessions.add(self.repository.root, agent.name, agent.on_prompt)
        agent.begin_in(session.workspace)
        self.agents[session.id] = agent
        if self.rng.chance(0.7):
            await self.sessions.ensure_host(session.rows[0])
        return session

    async def main(self):
        async with trio.open_nursery() as self.sessions.nursery:
            sessions = [await self._add_session() for _ in range(self.rng.choice([1, 1, 2]))]
            names = [agent.name for agent in self.agents.values()]
            async with trio.open_nursery() as self._people:
                self._people.start_soon(self.repository.be_the_user, names)
                for session in sessions + [sessions[0]] * self.rng.chance(0.25):
                    self._people.start_soon(self._be_a_terminal, session, sessions)
            await trio.sleep(5)  # A killed command's round runs on.
            self._prompts = 0
            for session in sessions:
                await self._finish(session)
            self.sessions.stop_all()
        _command.set(None)
        await scratch.remove_abandoned_scratch()
        self._require_all_work_home()

    async def _finish(self, session):
        agent = self.agents[session.id]
        agent.wildness, is_whole = 0, agent.wrote <= self.repository.landed
        assert is_whole or not read_landing_progress(session.id).landing, "it is marked as landed"
        if not (is_whole and session.id in self._finished):
            result = await self._land(session)
            assert result.status == "landed", f"a rerun did not finish: {result.line}"

    def _require_all_work_home(self):
        repository, root, agents = self.repository, self.repository.root, self.agents.values()
        wanted = repository.wanted.union(*(agent.wrote for agent in agents))
        assert wanted <= repository.landed, f"work was lost: {wanted - repository.landed}"
        assert sorted(git(root, "show", "main:list").split()) == sorted(repository.listed), (
            "a line was lost, or landed twice"
        )
        assert git(root, "status", "--short") == "M notes", "the checkout did not follow"
        if commits := set().union(*(agent.commits for agent in agents)):
            assert not git(root, "rev-list", *commits, "--not", "--all"), "a commit was dropped"
        left = [*root.glob(".git/**/scratch-*"), *root.parent.glob("worktrees/*/scratch-*")]
        assert not left, "a dry run left its worktree"


def simulate_landings(seed):
    """Return all that the commands said."""
    with (
        simulation("landings", seed),
        empty_home() as home,
        patch.dict(os.environ, DATES, HOME=str(home)),
    ):
        (home / ".gitconfig").write_text(IDENTITY)
        run = _Run(rng := SeededRandom(seed), home)
        with (
            run.standing_in(),
            run.sessions.standing_in(),
            patch.object(worktree_shell, "run_shell", run.run_shell),
            patch.object(land, "time", now),
            patch.object(scratch, "host_id", partial(rng.name, "")),
        ):
            run_seeded(seed, run.main)
        return run.seen

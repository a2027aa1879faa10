"""The real `craze pr`, from two terminals that are killed, while a colleague works on the forge.

git is real on both sides, and its transfers fail before or after their effect. The forge's API, the
colleague and the agent are models.
"""

import os
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace
from subprocess import CompletedProcess
from types import SimpleNamespace
from unittest.mock import patch

import trio

from actors import open_tasks
from craze.forge.profiles import Profile, save_profile
from craze.store.ci_records import read_ci
from craze.tasks import pull_request, session_work
from craze.workspace.git import Git
from craze.workspace.landing import worktree_shell
from craze.workspace.shell import ShellResult
from craze.workspace.worktrees.record import worktree_of
from tests.simulation.forge.colleague import Colleague, GitForge
from tests.simulation.forge.issue_model import ADDRESS
from tests.simulation.forge.pull_model import PullLink
from tests.simulation.harness import empty_home, simulation
from tests.simulation.processes import DATES, Processes, killed_after
from tests.simulation.seeded_random import SeededRandom
from tests.support.repository import commit, git, write
from tests.support.scheduling import run_seeded
from tests.tasks.landing_shop import Shop

_TOKEN = "token-1234567890abcdef"
_LAST_STEPS = ("pushing", "opening")


class _Link(PullLink):
    """One run's way to the forge. The colleague may act before each request."""

    def __init__(self, team):
        super().__init__(team.forge, team.rng, "me")
        self._team, self.failure_odds = team, team.failure_odds
        self._had_pull, self._states_before = bool(team.forge.pulls), len(team.colleague.states)

    async def _read(self, read):
        await self._team.approach_the_forge()
        return await super()._read(read)

    async def _write(self, write, latest):
        """No forge can make a write conditional, so nobody acts between a look and its write."""
        await self._team.processes.step()
        try:
            return await super()._write(write, latest)
        finally:
            await self._team.processes.step()

    async def create_pull(self, **terms):
        """One that appears or is reopened during a run can slip between two of its requests."""
        was_reopened = "open" in self._team.colleague.states[self._states_before :]
        assert was_reopened or not self._had_pull, "a second pull request is opened"
        return await super().create_pull(**terms)


class _Team(Shop):
    def __init__(self, rng, home):
        super().__init__(home / "code", home, {"shared": "", "settings": ""})
        self.git("config", "include.path", home / ".gitconfig")
        self.git("clone", "--bare", "--template=", ".", bare := home / "forge.git")
        self.git("config", f"url.{bare}.insteadOf", f"{ADDRESS.web}.git")
        self.rng, self.bare, self.processes = rng, bare, Processes(rng)
        self.failure_odds, self.meddling_odds = rng.choice([0, 0, 0.06]), rng.choice([0.05, 0.3])
        self.files, self.outcomes = set(), []
        place = {"forge": ADDRESS.kind, "url": ADDRESS.url, "repository": ADDRESS.repository}
        save_profile("own", Profile(**place, token=_TOKEN, directory=str(self.root)))

    async def start(self, tasks):
        session, self.path = await self.session({})
        self.own = replace(session, rows=(replace(session.rows[0], title=f"Use {_TOKEN}"),))
        self.forge, self.branch = GitForge(tasks, self.bare), worktree_of(session.id).branch
        self.colleague = Colleague(self.rng, self.forge, self.branch)

    # The agent.

    def work(self):
        name = self.rng.name("ours-")
        write(self.path, {name: name, "settings": "", "shared": name})
        self.files.add(name)
        match self.rng.choice(["", "", "", "leak", "leak for a while", "rewrite"]):
            case "leak":
                write(self.path, {"settings": _TOKEN})
            case "leak for a while":
                commit(self.path, {"settings": _TOKEN})
                write(self.path, {"settings": ""})
            case "rewrite":
                commit(self.path, {})
                git(self.path, "reset", "--soft", "main")
        git(self.path, "add", "--all")

    async def send_and_follow(self, context, session_id, prompt):
        await self.processes.step()
        write(self.path, {"shared": self.rng.name("resolved-")})
        git(self.path, "add", "--all")
        self.outcomes.append("conflict")
        return SimpleNamespace(status="completed")

    # The outside world.

    async def approach_the_forge(self):
        await self.processes.step()
        if self.rng.chance(self.meddling_odds):
            self.colleague.act()

    @asynccontextmanager
    async def open_forge(self, address, token):
        yield _Link(self)

    async def run_process(self, command, **options):
        if f"{ADDRESS.web}.git" not in command:
            return await self.processes.run(command, **options)
        await self.approach_the_forge()
        no_answer = CompletedProcess(command, 128, b"", b"fatal: unable to access the forge")
        if self.rng.chance(self.failure_odds / 2):
            return no_answer
        try:
            done = await self.processes.run(command, **options)
        finally:
            if "push" in command:
                self._judge_the_branch()
        return no_answer if "push" in command and self.rng.chance(self.failure_odds * 3) else done

    async def run_shell(self, command, directory, **_):
        done = await self.processes.run(["/bin/sh", "-c", command], env={}, cwd=directory)
        return ShellResult(done.returncode, done.stderr.decode())

    # The user.

    async def run_until_killed(self):
        def report(step):
            if step.startswith(_LAST_STEPS) and self.rng.chance(0.3):
                life.steps_left = self.rng.randrange(8)
            if step.startswith(_LAST_STEPS) and self.rng.chance(0.5):
                self.colleague.act()

        await trio.sleep(self.rng.uniform(0, 0.5))
        with killed_after(self.rng.choice([self.rng.randrange(150), 1000])) as life:
            await self.run(report)

    async def run(self, report):
        result = await pull_request.open_pull_request(self.own, report)
        self.outcomes.append(result.reason or result.status)
        assert self._is_true(result), f"the report is untrue: {result.line}"
        return result

    # The promises.

    def _is_true(self, result):
        pull = self.forge.pull(result.number)
        match result.reason or result.status:
            case "opened" | "updated" | "up_to_date" | "merged":
                shown = git(self.bare, "log", "-m", "--format=%H", "--name-only", pull.head.sha)
                is_whole = {result.commit, *self.files} <= {*shown.split()}
                return is_whole and (result.status != "merged" or pull.merged_at)
            case "pull_closed" | "pull_merged":
                return result.reason.removeprefix("pull_") in self.colleague.states
            case "secret":
                return _TOKEN in (self.path / "settings").read_text()
        return result.reason == "push_failed"

    def _judge_the_branch(self):
        history = git(self.bare, "log", "--branches", "--patch", "-m", "--format=%H %B")
        assert _TOKEN not in history, "a secret was pushed"
        assert "<<<<<<<" not in history, "conflict markers were pushed"
        assert all(each in history for each in self.colleague.commits), "a commit was lost"

    def judge_the_end(self, result):
        assert result.reason in (None, "pull_merged"), f"a rerun did not finish: {result.line}"
        body, pull = self.forge.pull().body, self.forge.pull(result.number)
        assert all(each in body for each in self.colleague.words), "words were lost"
        cell = (record := read_ci(self.own.id)) and record.cell
        assert cell == f"#{pull.number} {pull.display_state}", "it is not watched"
        if pull.state == "open" and ")\r\n### Files" not in pull.body:
            assert all(each in pull.body for each in self.files), "the description is out of date"


async def _stream(self, arguments, write, limit):
    await write(await self.run(*arguments))


async def _run(team):
    async with open_tasks() as tasks:
        await team.start(tasks)
        for _ in range(team.rng.few(2, 5)):
            team.work()
            async with trio.open_nursery() as terminals:
                for _ in range(team.rng.choice([1, 1, 2])):
                    terminals.start_soon(team.run_until_killed)
            await trio.sleep(1)
            for _ in range(team.rng.choice([0, 0, 1, 3])):
                team.colleague.act()
        team.failure_odds = team.meddling_odds = 0
        write(team.path, {"settings": ""})
        if team.colleague.states[-1:] == ["closed"] and len(team.forge.pulls) == 1:
            team.colleague.reopen()
        result = await team.run(team.progress.append)
        team.judge_the_end(result)
    return team.outcomes


def simulate_pull_request(seed):
    """Return the outcome of each run that was not killed, and `conflict` for each round."""
    with simulation("pull_requests", seed), empty_home() as home, ExitStack() as patches:
        patches.enter_context(patch.dict(os.environ, DATES))
        team = _Team(SeededRandom(seed), home)
        for stand_in in [
            (trio, "run_process", team.run_process),
            (Git, "stream", _stream),
            (worktree_shell, "run_shell", team.run_shell),
            (session_work, "send_and_follow", team.send_and_follow),
            (pull_request, "open_forge", team.open_forge),
        ]:
            patches.enter_context(patch.object(*stand_in))
        return run_seeded(seed, _run, team)

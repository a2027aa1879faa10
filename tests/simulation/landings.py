"""Real landings of two sessions at once, which are killed while the user commits to their target.

git is real too, since a model would have to merge. The agent and the check are models.
"""

from types import SimpleNamespace
from unittest.mock import patch

import trio

from craze.tasks import session_work
from craze.workspace.landing import worktree_shell
from craze.workspace.shell import ShellResult
from tests.simulation.harness import empty_home, simulation
from tests.simulation.processes import Processes, killed_after
from tests.simulation.seeded_random import SeededRandom
from tests.support.repository import contents, git, write
from tests.support.scheduling import run_seeded
from tests.tasks.landing_shop import Shop

_CHECK = "at-most-one-clash"


class _Repository(Shop):
    """Each session adds a file, and perhaps a line that conflicts or a file that clashes."""

    def __init__(self, rng, home):
        super().__init__(home / "code", home, {"list": "", "notes": ""})
        self.git("config", "include.path", home / ".gitconfig")
        write(self.root, {"notes": "uncommitted"})
        self.rng, self.paths, self.wanted, self.lines = rng, {}, set(), []
        self.agent_is_wild, self._passed, self._checks = True, [], 0
        self._tip, self.processes = self._read_tip(), Processes(rng, self._check_the_target)

    async def add_session(self):
        name = self.rng.name("work-")
        files = {name: ""} | ({f"clash-{name}": ""} if self.rng.chance(0.5) else {})
        if self.rng.chance(0.7):
            files["list"] = f"{name}\n"
            self.lines.append(name)
        session, path = await self.session(files)
        self.paths[session.id] = path
        return name, session

    def _read_tip(self):
        return (self.root / ".git/refs/heads/main").read_text()

    def _check_the_target(self):
        if self._tip != (tip := self._read_tip()):
            self._tip = tip
            assert _files_in(self.root) in self._passed, "what landed is not what the check passed"
            assert "<<<" not in (self.root / "list").read_text(), "conflict markers landed"

    async def run_shell(self, command, directory, **_):
        if not command.endswith(_CHECK):
            done = await self.processes.run(["/bin/sh", "-c", command], env={}, cwd=directory)
            return ShellResult(done.returncode, done.stderr.decode())
        await self.processes.step()
        assert not self._checks, "two landings did not take turns"
        self._checks, files = 1, _files_in(directory)
        await trio.sleep(self.rng.uniform(0, 0.5))
        self._checks = 0
        if sum(name.startswith("clash") for name in files) > 1:
            return ShellResult(1, "two files clash")
        self._passed.append(files)
        return ShellResult(0, "")

    async def send_and_follow(self, context, session_id, prompt):
        await self.processes.step()
        path = self.paths[session_id]
        if self.agent_is_wild and self.rng.chance(0.5):
            git(path, "add", "--all")  # With the markers still in.
            return SimpleNamespace(
                status=self.rng.choice(["completed", "failed"]), ask=None, error=""
            )
        lines = {line for line in (path / "list").read_text().split() if line in self.lines}
        write(path, {"list": "".join(f"{line}\n" for line in sorted(lines))})
        for clash in sorted(path.glob("clash-*"))[1:]:
            clash.unlink()
        git(path, "add", "--all")
        return SimpleNamespace(status="completed")

    async def commit_as_the_user(self):
        await trio.sleep(self.rng.uniform(0, 3))
        write(self.root, {(name := self.rng.name("user-")): ""})
        self.git("add", name)
        self.git("commit", "-m", name, name)
        self.wanted.add(name)
        self._tip = self._read_tip()

    async def land_until_killed(self, name, session):
        for _ in range(self.rng.randint(1, 2)):
            await trio.sleep(self.rng.uniform(0, 1))
            with killed_after(self.rng.randrange(self.rng.choice([150, 500]))):
                result = await self.land(session, check=_CHECK, squash=self.rng.chance(0.7))
                assert (result.status == "landed") == (self.root / name).exists(), (
                    f"the report is untrue: {result.line}"
                )


def _files_in(folder):
    return {name: content for name, content in contents(folder).items() if name != "notes"}


async def _run(repository):
    sessions = dict([await repository.add_session() for _ in range(2)])
    async with trio.open_nursery() as terminals:
        for name, session in sessions.items():
            terminals.start_soon(repository.land_until_killed, name, session)
        for _ in range(repository.rng.randrange(4)):
            terminals.start_soon(repository.commit_as_the_user)
    repository.agent_is_wild = False
    for session in sessions.values():
        result = await repository.land(session, check=_CHECK)
        assert result.status == "landed", f"a rerun did not finish: {result.line}"
    assert _files_in(repository.root).keys() >= {*sessions, *repository.wanted}, "work was lost"
    assert sorted(repository.git("show", "main:list").split()) == sorted(repository.lines), (
        "a line was lost, or landed twice"
    )
    assert repository.git("status", "--short") == "M notes", "the checkout did not follow"
    return sum("sent back" in line for line in repository.progress)


def simulate_landings(seed):
    """Return how many times work went back to its agent."""
    with simulation("landings", seed), empty_home() as home:
        repository = _Repository(SeededRandom(seed), home)
        with (
            repository.processes.standing_in(),
            patch.object(worktree_shell, "run_shell", repository.run_shell),
            patch.object(session_work, "send_and_follow", repository.send_and_follow),
        ):
            return run_seeded(seed, _run, repository)

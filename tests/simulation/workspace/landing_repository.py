"""The repository of the landing simulation: its user, its check, and the agents that work in it.

All work is lines in files, each written once, so `FILE:LINE` tells where any of it is. Lines of
`list` conflict, and two files named `clash-*` fail the check together.
"""

from pathlib import Path

import trio

from craze.workspace.shell import ShellResult
from tests.support.repository import contents, git, repository, write

NEW_TURN = "Do more"


def lines_in(folder):
    files = contents(folder).items()
    return {f"{name}:{line}" for name, (text, _) in files for line in text.decode().splitlines()}


def append(folder, name, line):
    with (folder / name).open("a") as file:
        file.write(f"{line}\n")
    return f"{name}:{line}"


class Repository:
    def __init__(self, rng, root):
        self.rng, self.root = rng, repository(root, {"list": "first\n", "notes": "kept\n"})
        self.wanted, self.listed, self.turns = set(), ["first"], []
        self.landed, self._tip = lines_in(root), self.tip()
        self._drafts, self._passed, self._is_checking = {"notes": "uncommitted\n"}, [], False
        write(root, self._drafts)

    def tip(self):
        return (self.root / ".git/refs/heads/main").read_text().strip()

    def add_to_list(self, folder, line):
        self.listed.append(line)
        append(folder, "list", line)

    def look(self):
        """Require what must hold after each program, and return whether it moved the target."""
        for name, text in self._drafts.items():
            assert (self.root / name).read_text() == text, "the user's edit was overwritten"
        if has_moved := self._follow_the_target():
            landed = self.landed
            assert landed in self._passed, "what landed is not what the check passed"
            assert not any("<<<" in line for line in landed), "conflict markers landed"
            assert all(turn <= landed or not turn & landed for turn in self.turns), (
                "half of a turn landed"
            )
        return has_moved

    def _follow_the_target(self):
        if has_moved := self._tip != self.tip():
            found = git(self.root, "grep", "", "main").splitlines()
            self.landed, self._tip = {line.removeprefix("main:") for line in found}, self.tip()
        return has_moved

    async def check(self, folder, *, is_trial):
        lines = lines_in(folder)
        if not is_trial:
            assert not self._is_checking, "two landings did not take turns"
            self._is_checking = True
            await trio.sleep(self.rng.uniform(0, 0.5))
            self._is_checking = False
        if self.rng.chance(0.3):
            write(folder, {"left-by-the-check": ""})
        if sum(line.startswith("clash") for line in lines) > 1:
            return ShellResult(1, "two files clash")
        self._passed += [] if is_trial else [lines]
        return ShellResult(0, "")

    async def be_the_user(self, work_names):
        """Commit to the target, and for a while leave edits that a landing would overwrite."""
        for _ in range(self.rng.randrange(4)):
            await trio.sleep(self.rng.choice([0, self.rng.uniform(0, 1.5)]))
            if self.rng.chance(0.25):
                await self._draft(self.rng.choice(["list", *work_names]))
                continue
            self.wanted.add(append(self.root, name := self.rng.name("user-"), "mine"))
            if self.rng.chance(0.5):
                self.add_to_list(self.root, name)
            git(self.root, "add", name)
            git(self.root, "commit", "-m", name, name, "list")
            self._follow_the_target()

    async def _draft(self, name):
        path = self.root / name
        before, self._drafts[name] = path.read_text() if path.exists() else None, "a draft\n"
        write(self.root, self._drafts)
        await trio.sleep(self.rng.uniform(0, 2))
        del self._drafts[name]
        write(self.root, {name: before})


class WorktreeAgent:
    """It mends what is sent back to it, or only claims to. Any other turn edits in two places."""

    def __init__(self, repository, name):
        self._repository, self._rng, self.name = repository, repository.rng, name
        self.wildness = self._rng.choice([0, 0, 0.5, 1])
        self.path, self.wrote, self.commits = None, set(), set()

    def begin_in(self, workspace):
        self.path = Path(workspace)
        self.wrote.add(append(self.path, self.name, "first"))
        if self._rng.chance(0.5):
            append(self.path, f"clash-{self.name}", "clash")
        if self._rng.chance(0.7):
            self._repository.add_to_list(self.path, self.name)

    async def on_prompt(self, agent, text):
        await self._pause()
        if text == NEW_TURN:
            await self._do_more()
            await agent.end()
        elif self._rng.chance(self.wildness):
            git(self.path, "add", "--all")  # With the markers still in.
            await agent.end(self._rng.choice(["end_turn", "refusal"]))
        else:
            self._mend()
            await agent.end()

    async def _do_more(self):
        turn = self._rng.name("turn-")
        self._repository.turns.append({f"{turn}:new", f"{self.name}:{turn}"})
        for name, line in self._rng.sample([(turn, "new"), (self.name, turn)], 2):
            self.wrote.add(append(self.path, name, line))
            if self._rng.chance(0.3):
                git(self.path, "add", "--all")
                git(self.path, "commit", "-m", turn)
                self.commits.add(git(self.path, "rev-parse", "HEAD"))
            await self._pause()

    def _mend(self):
        for name, (text, _) in contents(self.path).items():
            if b"<<<" in text:
                lines = {line for line in text.splitlines() if line[:1].isalpha()}
                write(self.path, {name: b"".join(line + b"\n" for line in sorted(lines))})
        for clash in sorted(self.path.glob("clash-*"))[1:]:
            clash.unlink()
        git(self.path, "add", "--all")

    async def _pause(self):
        await trio.sleep(self._rng.uniform(0, self._rng.choice([0.002, 0.02, 0.1])))

import json
import os
from contextlib import chdir
from unittest import mock

import pytest

from craze.cli.command_table import COMMANDS
from craze.cli.run_command import run_to_exit_code
from craze.store.hub_record import read_hub_record
from tests.support.repository import git, repository

CONFIG = 'provider = "fake"\n[agents.fake]\ncommand = ["craze-fake-agent"]\n'


class Craze:
    """Runs commands, each of which is expected to work unless its `outcome` is asked for."""

    def __init__(self, world):
        self.world = world

    def __call__(self, *words, **options):
        code, stdout, stderr = self.outcome(*words, **options)
        assert code == 0, f"{words}: {stdout}{stderr}"
        return stdout

    def json(self, *words, **options):
        return json.loads(self(*words, "--json", **options))

    def new(self, *words, **options):
        return self.json("new", *words, **options)["session"]

    def outcome(self, *words, **options):
        done = self.world.run("craze", *words, **options)
        return done.returncode, done.stdout, done.stderr

    @property
    def hub_pid(self):
        return read_hub_record().pid


class Inline(Craze):
    """Spares each command its imports, by running it in this process. What it spawns is real."""

    def __init__(self, world, capfd):
        super().__init__(world)
        self._capfd = capfd

    def outcome(self, name, *words, env=None):
        words, nothing = [name, *map(str, words)], lambda: None
        self._capfd.readouterr()
        with (
            mock.patch.dict(os.environ, self.world.environment(env), clear=True),
            chdir(self.world.workspace),
        ):
            code = run_to_exit_code(words, COMMANDS[name], f"craze {name}", nothing, nothing)
        return code, *self._capfd.readouterr()


@pytest.fixture
def inline(craze, capfd):
    return Inline(craze.world, capfd)


@pytest.fixture
def craze(world):
    world.config(CONFIG)
    return Craze(world)


@pytest.fixture
def far(craze, world):
    """The other machine's home. This one's workspace is a repository."""
    (home := world.root / "far away").joinpath(".craze").mkdir(0o700, parents=True)
    (home / ".craze/config.toml").write_text(CONFIG)
    world.config(CONFIG + f"[machines.box]\ncommand = {json.dumps(['env', f'HOME={home}'])}\n")
    repository(world.workspace, {"a.txt": "one\n", "b.bin": b"\0one"})
    git(world.workspace, "config", "user.name", "Test")
    git(world.workspace, "config", "user.email", "test@example.invalid")
    return home

"""Runs commands in the test's own process, against real hosts."""

import inspect
import json
import sys
from typing import NamedTuple

import pytest
import trio

from craze.cli.command_table import COMMANDS
from craze.cli.parser import parse
from craze.cli.run_command import explain
from tests.support.waiting import wait_until

CONFIG = 'provider = "fake"\n[agents.fake]\ncommand = ["craze-fake-agent"]\n'


class Done(NamedTuple):
    code: int
    out: str
    err: str


class Shell:
    """Commands run in the test's process, which spares their start-up. Hosts are real."""

    def __init__(self, world, monkeypatch, capfd):
        self.world, self._monkeypatch, self._capfd = world, monkeypatch, capfd
        self._prompts = world.root / "prompts"
        world.env["CRAZE_FAKE_DUMP_PROMPTS"] = str(self._prompts)
        for name, value in world.environment().items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(world.workspace)
        self.configure()

    def configure(self, tables=""):
        self.world.config(CONFIG + tables)

    def run(self, *words, inside=""):
        """With `inside`, as the agent of that session would."""
        self._capfd.readouterr()
        with self._monkeypatch.context() as patch:
            patch.setenv("CRAZE_SESSION_ID", inside)
            try:
                call, _ = parse([str(word) for word in words])
                code = (trio.run(call) if inspect.iscoroutinefunction(call) else call()) or 0
            except Exception as error:
                if not (outcome := explain(error, COMMANDS[words[0]])):
                    raise
                line, code = outcome
                print(line, file=sys.stderr)
        return Done(code, *self._capfd.readouterr())

    def __call__(self, *words, **options):
        done = self.run(*words, **options)
        assert done.code == 0, done
        return done.out

    def json(self, *words, **options):
        return json.loads(self(*words, "--json", **options))

    def lines(self, *words, **options):
        return [json.loads(line) for line in self(*words, "--json", **options).splitlines()]

    def new(self, *words):
        return self.json("new", *words)["session"]["sessionId"]

    def wait_for_asks(self, count, *flags):
        def listed():
            return len(asks := self.json("asks", *flags)["asks"]) == count and asks

        return wait_until(listed, f"{count} open asks")

    @property
    def prompts(self):
        """All that any agent was sent."""
        lines = self._prompts.read_text().split("\n")[:-1] if self._prompts.exists() else []
        return [json.loads(line)[0]["text"] for line in lines]


@pytest.fixture
def craze(world, monkeypatch, capfd):
    return Shell(world, monkeypatch, capfd)

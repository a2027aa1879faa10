import json

import pytest

from craze.store.hub_record import read_hub_record

CONFIG = 'provider = "fake"\n[agents.fake]\ncommand = ["craze-fake-agent"]\n'


class Craze:
    """Runs commands that are expected to work."""

    def __init__(self, world):
        self.world = world

    def __call__(self, *words, **options):
        done = self.world.run("craze", *words, **options)
        assert done.returncode == 0, f"{words}: {done.stdout}{done.stderr}"
        return done.stdout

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


@pytest.fixture
def craze(world):
    world.config(CONFIG)
    return Craze(world)

import pytest

from tests.forge.github import GitHub
from tests.runner.machine import RunnerMachine


@pytest.fixture
def github(tmp_path):
    with GitHub(tmp_path) as github:
        yield github


@pytest.fixture
def machine(github, world):
    return RunnerMachine(world, github)

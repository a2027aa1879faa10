import pytest

from tests.runner.github import GitHub
from tests.runner.office import Office

pytest.register_assert_rewrite("tests.runner.stories")


@pytest.fixture
def github(tmp_path):
    with GitHub(tmp_path) as github:
        yield github


@pytest.fixture
def office(github, world):
    return Office(world, github)

import pytest

from tests.forge.github import GitHub


@pytest.fixture
def github(tmp_path):
    with GitHub(tmp_path) as github:
        yield github

import shutil

import pytest

from tests.delegation.delegator import Delegator
from tests.support.repository import repository


@pytest.fixture
def user(world):
    """Runs craze's commands in a workspace that is a git repository."""
    repository(world.workspace, {"a.txt": "one\n", "b.txt": "two\n", ".gitignore": "*.log\n"})
    return Delegator(world)


@pytest.fixture
def bubblewrap():
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")

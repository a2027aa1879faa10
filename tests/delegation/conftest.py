import pytest

from tests.delegation.delegator import Delegator


@pytest.fixture
def user(world):
    return Delegator(world)

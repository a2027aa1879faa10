import pytest

from tests.delegation.desk import Desk


@pytest.fixture
def desk(world):
    return Desk(world)

import pytest

from tests.soak.machine import Machine
from tests.support.model_server import ModelServer


@pytest.fixture
def machine(world):
    """The model server fails the test if a resumed conversation breaks the API's rules."""
    with ModelServer() as server:
        machine = Machine(world, server)
        yield machine
        machine.observer.close()
        machine.web.close()

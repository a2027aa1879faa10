import pytest

from tests.fake_agent.client import Client


@pytest.fixture
def fake(world):
    """Start the fake agent with a script. Keywords are CRAZE_FAKE_ variables."""
    clients = []

    def start(script, *arguments, **variables):
        env = {f"CRAZE_FAKE_{name}": value for name, value in variables.items()}
        clients.append(Client(world, "craze-fake-agent", "-script", script, *arguments, env=env))
        return clients[-1]

    yield start
    for client in clients:
        client.close()

import pytest

from tests.soak.site import Site
from tests.support.model_server import ModelServer


@pytest.fixture
def site(world):
    """The model server fails the test if a resumed conversation breaks the API's rules."""
    with ModelServer() as server:
        site = Site(world, server)
        yield site
        site.witness.close()

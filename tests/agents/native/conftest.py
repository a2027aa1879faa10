"""`rig` is a home with two made-up models, and `session` is a native session in it."""

import pytest

from tests.agents.native.rig import Rig


@pytest.fixture
def rig(home, tmp_path):
    return Rig(home, tmp_path)


@pytest.fixture
async def session(rig):
    async with rig.open() as opened:
        yield opened

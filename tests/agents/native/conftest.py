"""`native_home` is a home with two made-up models, and `session` is a native session in it."""

import pytest

from tests.agents.native.scripted import NativeHome


@pytest.fixture
def native_home(home, tmp_path):
    return NativeHome(home, tmp_path)


@pytest.fixture
async def session(native_home):
    async with native_home.open() as opened:
        yield opened

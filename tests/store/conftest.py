from pathlib import Path

import pytest


@pytest.fixture
def craze_home(home):
    (home / ".craze").mkdir()
    return home / ".craze"


@pytest.fixture
def samples():
    """Files as released versions wrote them. Add to these; never edit one."""
    return Path(__file__).parent / "samples"

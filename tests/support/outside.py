"""Find other people's data (schemas, recordings, wire samples), which is never committed."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[3] / "shared"


def outside(name):
    """The path of `name` in the `shared` folder beside the repository, or a skip."""
    path = FOLDER / name
    if not path.exists():
        reason = f"needs outside data, which is not part of the repository: {path}"
        pytest.skip(reason, allow_module_level=True)
    return path

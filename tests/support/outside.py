"""Find other people's data (schemas, recordings, wire samples), which is never committed."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[3] / "shared"
"""It lies beside the repository, so that no `git add` can reach it."""


def outside(name):
    """The path of `name` in `FOLDER`. The test is skipped if it is not there."""
    path = FOLDER / name
    if not path.exists():
        reason = f"needs outside data, which is not part of the repository: {path}"
        pytest.skip(reason, allow_module_level=True)
    return path

"""Ordinary projects build and test in a sandbox with no configuration."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.repository import write
from tests.workspace.sandbox.conftest import sandbox_for, sh

pytestmark = pytest.mark.usefixtures("bubblewrap")

RUSTUP = Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")
PROJECTS = {
    "python": (
        {"test_a.py": "from unittest import *\nclass A(TestCase):\n def test(_): print('ran')"},
        f"{sys.executable} -m venv --without-pip v && v/bin/python -m unittest",
    ),
    "npm": (
        {"package.json": '{"scripts": {"test": "node -p \\"\'ran\'\\""}}'},
        "npm install --offline --no-audit && npm --silent test",
    ),
    "cargo": (
        {
            "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"',
            "src/lib.rs": '#[test] fn t() { println!("ran") }',
        },
        "cargo test --offline --quiet --lib -- --nocapture",
    ),
}


@pytest.mark.parametrize("tool", PROJECTS)
def test_a_project_builds_and_runs_its_tests(home, project, tool):
    if tool != "python" and not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    (home / ".rustup").symlink_to(RUSTUP)  # The sandbox only reads it.
    files, command = PROJECTS[tool]
    write(project, files)
    done = sh(sandbox_for(project), command)
    assert (done.returncode, "ran" in done.stdout.split()) == (0, True), done.stderr

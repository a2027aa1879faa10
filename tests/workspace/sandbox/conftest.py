import subprocess

import pytest

from craze.agents.providers import find_provider
from craze.agents.sandbox import sandbox_request
from craze.store.config import load_config
from craze.workspace.sandbox.confinement import open_sandbox
from protocol.control.launch import LaunchSpec
from tests.support.repository import repository, write

SESSION = "01900000-0000-7000-8000-000000000001"


@pytest.fixture
def project(home):
    return repository(home / "project", {"a": "one\n"})


def configure(home, toml):
    write(home, {".craze/config.toml": toml})


def request_for(workspace, provider="native", **spec):
    config = load_config()
    row = find_provider(provider, config)
    return sandbox_request(row, workspace, config, LaunchSpec(**spec), session_id=SESSION)


def sandbox_for(workspace, provider="native", **spec):
    return open_sandbox(request_for(workspace, provider, **spec))


def sh(sandbox, script, *words):
    argv = sandbox.confine(["/bin/sh", "-c", script, "sh", *map(str, words)])
    return subprocess.run(argv, cwd=sandbox.request.workspace, capture_output=True, text=True)


def succeeding(sandbox, scripts):
    """Those of `scripts` that exit 0."""
    each = 'for script; do (eval "$script") >/dev/null 2>&1 && echo "$script"; done'
    return sh(sandbox, each, *scripts).stdout.splitlines()

"""The `lab` fixture: real agents as providers of a world."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tomlkit

from craze.agents.trust.table import LOADERS
from tests.lab import real_agent
from tests.lab.agents import CACHE
from tests.lab.other_agents import ALL_AGENTS
from tests.support.world import MARKER

SCRIPT = (sys.executable, str(Path(real_agent.__file__).resolve()))
# Taken before any test replaces it: npm needs the user's own settings to reach its registry.
INSTALLER_ENV = dict(os.environ)
SERVE = """
import pathlib, sys
from tests.lab.isolation import raise_loopback
from tests.lab.model_server import LabModel
raise_loopback()
# The namespace has only loopback, whose every address this serves.
print((model := LabModel(log=pathlib.Path(sys.argv[1]), host="")).url, flush=True)
model.serve_forever()
"""
TRUST_VARIABLES = {
    "PWD",
    *(
        name
        for loader in LOADERS
        for switch in filter(None, (loader.off, loader.on))
        for name in (*switch.env, *switch.default_env)
    ),
}


class Lab:
    """Each agent keeps one HOME for the test, so that a second process can load its sessions."""

    def __init__(self, world):
        self._world = world

    def configure(self, name, *, stock_permissions=False, subscription=False, **settings):
        """Make `name` the default provider. `settings` are further keys of `[agents.NAME]`."""
        env = self.env(name, stock_permissions=stock_permissions)
        env["REAL_AGENT_SUBSCRIPTION"] = "1" if subscription else "0"
        agent = {"command": self.command(name), "env": env, **settings}
        if name == "grok":
            agent["command"] += ["--no-auto-update", "agent", "stdio"]
        if name in ("gemini", "opencode"):  # The lab's wrapper cannot run in a read-only sandbox.
            agent["asks"] = True
        return self._world.config(tomlkit.dumps({"provider": name, "agents": {name: agent}}))

    def command(self, name):
        """The command that runs `name`, which is installed first if it is missing."""
        if not ALL_AGENTS[name].installed:
            subprocess.run([*SCRIPT, "install", name], env=INSTALLER_ENV, check=True)
        return [*SCRIPT, "run", name]

    def env(self, name, *, stock_permissions=False):
        return {
            "REAL_AGENT_CACHE": str(CACHE),
            "REAL_AGENT_HOME": str(self._world.root / f"{name}-home"),
            "REAL_AGENT_LOG": str(self._log(name)),
            "REAL_AGENT_PASS": ",".join((MARKER, "OPENCODE_PERMISSION", *TRUST_VARIABLES)),
            "REAL_AGENT_STOCK_PERMISSIONS": "1" if stock_permissions else "0",
        }

    def model_requests(self, name):
        """What `name` has sent to the model so far, each as `{"path": …, "body": …}`."""
        log = self._log(name)
        return [json.loads(line) for line in log.read_bytes().splitlines()] if log.exists() else []

    def _log(self, name):
        return self._world.root / f"{name}-model.ndjson"


@pytest.fixture
def lab(world):
    if sys.platform != "linux":
        pytest.skip("the lab needs Linux network namespaces")
    return Lab(world)


@pytest.fixture
def model(world):
    """Its URL, and the start of a command line that runs beside it. It logs to `model.ndjson`."""
    as_root = ["--map-root-user"] if os.geteuid() else []
    argv = ["unshare", "--net", *as_root, sys.executable, "-c", SERVE, world.root / "model.ndjson"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as server:
        url = server.stdout.readline().strip()
        user = ["--user", "--preserve-credentials"] if as_root else []
        yield url, ["nsenter", "--net", *user, "--target", str(server.pid)]
        server.kill()

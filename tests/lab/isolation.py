"""Become a lab agent, inside a network namespace that holds only the model server."""

import fcntl
import os
import select
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NoReturn

from tests.lab.agents import CACHE, Agent, LabError
from tests.lab.model_server import LabModel

_MODEL_PORT = 18080
"""The same in each run's namespace, since Hermes saves the model's address with a session."""


def raise_loopback() -> None:
    """Do `ip link set lo up`, after checking that there is no other way out."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise LabError("refusing to start: this network namespace has more than loopback")
    siocgifflags, siocsifflags, iff_up = 0x8913, 0x8914, 1
    request = struct.pack("16sH22x", b"lo", iff_up)
    with socket.socket() as handle:
        _, flags = struct.unpack("16sH22x", fcntl.ioctl(handle, siocgifflags, request))
        if not flags & iff_up:  # A sandbox raises it, and then takes away the right to.
            fcntl.ioctl(handle, siocsifflags, request)


def serve_beside(server: LabModel, scratch: Path | None) -> None:
    """Serve from a detached process that ends, and removes `scratch`, when this pid exits."""
    this_process = os.pidfd_open(os.getpid())
    if middle := os.fork():
        os.waitpid(middle, 0)
        return
    try:
        os.setsid()
        if os.fork() == 0:
            null = os.open(os.devnull, os.O_RDWR)
            for stream in (0, 1, 2):
                os.dup2(null, stream)
            os.chdir("/")
            threading.Thread(target=server.serve_forever, daemon=True).start()
            select.select([this_process], [], [])
            if scratch:
                time.sleep(1)  # the agent's own children may still be writing there
                shutil.rmtree(scratch, ignore_errors=True)
    finally:
        os._exit(0)


def become(agent: Agent, extra: list[str]) -> NoReturn:
    raise_loopback()
    kept_home, log = os.environ.get("REAL_AGENT_HOME"), os.environ.get("REAL_AGENT_LOG")
    home = Path(kept_home or tempfile.mkdtemp(prefix="real-agent-")).absolute()
    claim_home(home)
    server = LabModel(_MODEL_PORT, log=Path(log).absolute() if log else None)
    setup = agent.setup(server.url, os.environ.get("REAL_AGENT_STOCK_PERMISSIONS") != "1")
    for name, text in setup.files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text, encoding="utf-8")
    serve_beside(server, None if kept_home else home)
    program = str(agent.path)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python's SIG_IGN would outlive the exec
    env = clean_environment(agent, home) | setup.env
    if setup.server:
        start_server([program, *setup.server], env, setup.port)
    os.execve(program, [program, *agent.arguments, *extra], env)


def start_server(argv: list[str], env: dict[str, str], port: int) -> None:
    """Start a server in the agent's process group, and wait until it listens."""
    server = subprocess.Popen(argv, env=env, stdin=subprocess.DEVNULL, stdout=sys.stderr)
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.2)
    raise LabError(f"the agent's server exited with status {server.returncode}")


def clean_environment(agent: Agent, home: Path) -> dict[str, str]:
    passed = os.environ.get("REAL_AGENT_PASS", "").split(",")
    node = (agent.folder if agent.node else CACHE) / "node"
    env = {
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "PATH": f"{node}/bin:{agent.folder}/node_modules/.bin:/usr/local/bin:/usr/bin:/bin",
        "LANG": "C.UTF-8",
        "SHELL": "/bin/bash",
        "TERM": "dumb",
        "NO_BROWSER": "1",
        "DO_NOT_TRACK": "1",
        "npm_config_offline": "true",
    }
    return env | {name: os.environ[name] for name in passed if name in os.environ}


def claim_home(home: Path) -> None:
    """Agent settings get overwritten, so take only a folder that is empty or already ours."""
    home.mkdir(parents=True, exist_ok=True)
    marker = home / ".real-agent"
    if not marker.exists() and any(home.iterdir()):
        raise LabError(f"REAL_AGENT_HOME must be empty or come from an earlier run: {home}")
    marker.touch()
    (home / "tmp").mkdir(exist_ok=True)

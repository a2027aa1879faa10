"""The programs that craze is measured against. `BENCH_PEERS=1` asks for them, and installs them.

They go in the lab's cache. `python -m tests.bench.peers` installs them and does nothing else.
"""

import os
import shlex
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from tests.lab import bench_agent
from tests.lab.agents import CACHE, LabError
from tests.lab.install import install_node, install_packages, installing

WANTED = os.environ.get("BENCH_PEERS") == "1"
ACPX, TOAD = "acpx@0.19.1", "batrachian-toad==0.6.20"
_ACPX_FOLDER, _TOAD_FOLDER = CACHE / ACPX, CACHE / TOAD.replace("==", "@")
ACPX_COMMAND = (CACHE / "node/bin/node", _ACPX_FOLDER / "node_modules/.bin/acpx")
RELEASE = "c4057f2"
"""The commit of craze's last release."""
_RELEASE_FOLDER = CACHE / f"craze@{RELEASE}"
TOAD_COMMAND = (_TOAD_FOLDER / "bin/toad",)


def shared_agent(world) -> Path:
    """The one agent that craze and its peers all drive. It becomes the world's provider."""
    command = shlex.join([sys.executable, "-IS", bench_agent.__file__])
    agent = world.program("bench-agent", f"#!/bin/sh\nexec {command}\n")
    world.config(f'provider = "bench"\n[agents.bench]\ncommand = ["{agent}"]\n')
    return agent


def in_release(source):
    """What the released craze prints for this Python source, which may use its own `tests`."""
    command = [_RELEASE_FOLDER / ".venv/bin/python", "-c", source]
    return subprocess.check_output(command, cwd=_RELEASE_FOLDER, text=True)


def install_peers():
    with installing():
        install_node()
        if not (_ACPX_FOLDER / "installed").exists():
            install_packages(_ACPX_FOLDER, [ACPX])
        if not (_TOAD_FOLDER / "installed").exists():
            _install_toad()
        install_release()


def install_release():
    if (_RELEASE_FOLDER / "installed").exists():
        return
    _RELEASE_FOLDER.mkdir(exist_ok=True)
    files = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parents[2])
    run = partial(subprocess.run, cwd=_RELEASE_FOLDER, check=True, stdout=sys.stderr)
    run(["tar", "-x"], input=files)
    run([sys.executable, "-m", "venv", ".venv"])
    run([".venv/bin/python", "-m", "pip", "install", "-q", "-e", ".", "pytest"])
    (_RELEASE_FOLDER / "installed").touch()


def _install_toad():
    if python := shutil.which("python3.14"):
        create = [python, "-m", "venv", _TOAD_FOLDER]
    elif shutil.which("micromamba"):
        create = ["micromamba", "create", "-y", "-q", "-p", _TOAD_FOLDER, "-c", "conda-forge"]
        create += ["python=3.14", "pip"]
    else:
        raise LabError("Toad needs python3.14 on PATH, or micromamba to fetch it")
    for command in (create, [_TOAD_FOLDER / "bin/python", "-m", "pip", "install", "-q", TOAD]):
        subprocess.run(command, check=True, stdout=sys.stderr)
    (_TOAD_FOLDER / "installed").touch()


if __name__ == "__main__":
    install_peers()

"""Install a lab agent from npm or PyPI, and Node.js if the machine lacks it."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tests.lab.agents import CACHE, Agent, LabError

NODE_MAJOR = 22


def install(agent: Agent) -> None:
    with installing():
        install_node()
        if not agent.installed:
            fetch = install_from_pypi if agent.is_python else install_packages
            fetch(agent.folder, agent.packages)
        if agent.node and not (agent.folder / "node").exists():
            fetch_from_conda(agent.folder / "node", f"nodejs{agent.node}")
        if not agent.path.exists():
            unpack(agent.path)


@contextmanager
def installing() -> Iterator[None]:
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # parallel tests may want the same agent
        yield


def install_node() -> None:
    """Make CACHE/node/bin/node a recent enough Node.js: the system's, or conda-forge's."""
    node = CACHE / "node/bin/node"
    if node.exists():
        return
    if system := shutil.which("node"):
        version, path = subprocess.check_output(
            [system, "-p", "process.versions.node + ' ' + process.execPath"], text=True
        ).split(" ", 1)
        if int(version.partition(".")[0]) >= NODE_MAJOR:
            node.parent.mkdir(parents=True, exist_ok=True)
            node.unlink(missing_ok=True)
            node.symlink_to(path.strip())
            return
    if not shutil.which("micromamba"):
        raise LabError(f"needs Node.js {NODE_MAJOR} or newer on PATH, or micromamba to fetch it")
    fetch_from_conda(CACHE / "node", f"nodejs={NODE_MAJOR}")


def fetch_from_conda(folder: Path, *packages: str) -> None:
    create = ["micromamba", "create", "-y", "-q", "-p", str(folder), "-c", "conda-forge"]
    subprocess.run([*create, *packages], check=True, stdout=sys.stderr)


def install_packages(folder: Path, packages: Sequence[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--save-exact", "--loglevel=error"]
    subprocess.run(
        ["npm", "install", "--prefix", str(folder), *flags, *packages],
        check=True,
        stdout=sys.stderr,
        env=os.environ | {"PATH": f"{CACHE / 'node/bin'}:{os.environ['PATH']}"},
    )
    (folder / "installed").touch()


def install_from_pypi(folder: Path, packages: Sequence[str]) -> None:
    """Install beside a Python of their own, since these agents need a newer one than craze."""
    fetch_from_conda(folder, "python=3.13", "pip")
    pip = [str(folder / "bin/python"), "-m", "pip", "install", "-q"]
    subprocess.run([*pip, *packages], check=True, stdout=sys.stderr)
    (folder / "installed").touch()


def unpack(program: Path) -> None:
    """Make `program` from its Brotli file, as Grok's install script would."""
    script = "fs.writeFileSync(process.argv[1], zlib.brotliDecompressSync(fs.readFileSync(0)))"
    with program.with_suffix(".br").open("rb") as packed:
        subprocess.run([CACHE / "node/bin/node", "-e", script, program], stdin=packed, check=True)
    program.chmod(0o755)

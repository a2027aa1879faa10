"""Real engines, for `make test-cluster`. They start only where loopback is the whole network."""

import json
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.support.waiting import wait_until
from tests.tasks.night_shop import NightShop

NOMAD_CONFIG = """
disable_update_check = true
client {
  cpu_total_compute = 3000
  memory_total_mb   = 16000
  options = {
    "fingerprint.denylist" = "env_aws,env_azure,env_digitalocean,env_gce,consul,vault"
    "driver.allowlist"     = "raw_exec"
  }
}
consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
ports {
  http = 14646
}
"""
SHELL_AGENT = r"""
[agents.shell]
protocol = "text"
command = ["sh", "-c", 'p=$0; eval "$(printf "%s\n" "$p" | tail -n 1)"', "{prompt}"]
"""
"""It runs its prompt's last line, which can read the whole prompt as `$p`."""
NOMAD_ADDRESS = "http://127.0.0.1:14646"
"""Not the default, so that it has to get from the user's environment to the hub."""


@pytest.fixture(scope="session", autouse=True)
def _only_loopback():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("these tests need a network namespace of their own: make test-cluster")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


@contextmanager
def running(*argv, log, env=None):
    with log.open("wb") as output:
        process = subprocess.Popen(argv, stdout=output, stderr=output, env=env)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


class Cluster(NightShop):
    """A repository, and the pool `farm` on a Nomad that has room for three of its jobs."""

    def __init__(self, world):
        super().__init__(world)
        (world.bin / "nomad").symlink_to(shutil.which("nomad"))
        world.env |= {"NOMAD_ADDR": NOMAD_ADDRESS, "LISTED_KEY": "listed-4711-secret"}
        world.env["UNLISTED"] = "stays-here"
        self.configure()

    def configure(self, **changes):
        craze = shutil.which("craze", path=self.world.env["PATH"])
        pool = {"engine": "nomad", "command": craze, "cpu": 1000, "memory": 1024}
        (config := self.world.root / "farm.toml").write_text(SHELL_AGENT)
        pool |= {"config": str(config), "env": ["LISTED_KEY", "CRAZE_FAKE_SCRIPT"], **changes}
        lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in pool.items())
        self.world.config(f'provider = "demo"\n{SHELL_AGENT}[pools.farm]\n{lines}')

    def craze(self, *words, code=0, **options):
        """A command may wait for a whole job to start, so it gets longer than others do."""
        command = self.world.start("craze", *words, **options)
        self.until(lambda: command.process.poll() is not None, words)
        done = command.finish()
        assert done.returncode == code, done.stdout + done.stderr + self.logs()
        return done.stdout + done.stderr

    def nomad(self, *words, **options):
        done = self.world.run("nomad", *words, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def jobs(self):
        return {each["ID"]: each["Status"] for each in json.loads(self.nomad(*_LIST))}

    def job_of(self, session):
        return next(name for name in self.jobs() if session[-8:] in name)

    def until(self, condition, what):
        return wait_until(condition, lambda: f"{what}\n{self.logs()}", within=400)


_LIST = "job", "inspect", "-json"


@pytest.fixture(scope="session")
def nomad(_only_loopback):
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "nomad.hcl")).write_text(NOMAD_CONFIG)
        agent = shutil.which("nomad"), "agent", "-dev", f"-config={config}"
        env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "TMPDIR": folder}
        with running(*agent, log=Path(folder, "log"), env=env):
            status = "nomad", "node", "status", f"-address={NOMAD_ADDRESS}"
            wait_until(
                lambda: b"ready" in subprocess.run(status, capture_output=True, check=False).stdout,
                "Nomad",
            )
            yield
        for mount in psutil.disk_partitions(all=True):  # Nomad leaves those of its last tasks.
            if Path(mount.mountpoint).is_relative_to(folder):
                subprocess.run(["umount", mount.mountpoint], check=True)


@pytest.fixture
def cluster(nomad, world):
    yield (cluster := Cluster(world))
    for job in (jobs := cluster.jobs()):
        world.run("nomad", "job", "stop", "-purge", "-detach", "-yes", job)
    wait_until(lambda: not any(Path("/tmp", job).exists() for job in jobs), "the jobs to end")

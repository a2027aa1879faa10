"""A real `sshd` on loopback, with keys of its own, that logs in to a second home."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

SSHD = "/usr/sbin/sshd"
PRIVILEGE_SEPARATION = Path("/run/sshd")


class Sshd:
    """The test listens, and runs `sshd -i` for each connection, as `inetd` would."""

    def __init__(self, world):
        self._world, self.folder = world, world.root / "sshd"
        self.home, self.connections = self.folder / "home", []
        self._install_craze()
        for key in ("host", "user"):
            keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / key]
            subprocess.run(keygen, check=True)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._write_configs()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def machine(self, name, port=None, **more):
        """Its table in craze's config."""
        args = ["-F", str(self.folder / "ssh_config"), "-p", str(port or self.port)]
        table = {"ssh": f"{getpass.getuser()}@127.0.0.1", "args": args, **more}
        return f"[machines.{name}]\n" + "".join(
            f"{k} = {json.dumps(v)}\n" for k, v in table.items()
        )

    def drop_connections(self):
        """Kill the `sshd`s. What they started finds out as it would after a lost link."""
        for connection in [each for each in self.connections if each.poll() is None]:
            with suppress(psutil.NoSuchProcess):
                family = psutil.Process(connection.pid).children(recursive=True)
                for child in family:
                    with suppress(psutil.NoSuchProcess):
                        if child.name().startswith("sshd"):
                            child.kill()
            connection.kill()
            connection.wait()

    def close(self):
        port, self.port = self.port, None
        socket.create_connection(("127.0.0.1", port)).close()
        self._thread.join()
        self._listener.close()
        self.drop_connections()

    def _serve(self):
        command = [SSHD, "-i", "-f", self.folder / "sshd_config", "-E", self.folder / "log"]
        while True:
            with self._listener.accept()[0] as client:
                if self.port is None:
                    return
                self.connections.append(subprocess.Popen(command, stdin=client, stdout=client))

    def _install_craze(self):
        """Where a login shell would find it, and this one does not."""
        for folder in (".local/bin", ".craze", "project", "system"):
            (self.home / folder).mkdir(0o700, parents=True)
        for name in ("craze", "craze-fake-agent", "sh"):
            folder = "system" if name == "sh" else ".local/bin"
            (self.home / folder / name).symlink_to(shutil.which(name, path=self._world.env["PATH"]))
        shutil.copy(self._world.craze_home / "config.toml", self.home / ".craze")

    def _write_configs(self):
        folder = self.folder
        there = {**self._world.env, "HOME": self.home, "PATH": self.home / "system"}
        (folder / "sshd_config").write_text(
            f"HostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nStrictModes no\n"
            "PasswordAuthentication no\nPermitUserRC no\n"
            f"SetEnv {' '.join(f'{name}={value}' for name, value in there.items())}\n"
        )
        (folder / "known_hosts").write_text(f"test {(folder / 'host.pub').read_text()}")
        (folder / "ssh_config").write_text(
            f"IdentityFile {folder}/user\nIdentitiesOnly yes\nHostKeyAlias test\n"
            f"UserKnownHostsFile {folder}/known_hosts\nGlobalKnownHostsFile /dev/null\n"
            "KexAlgorithms curve25519-sha256\nConnectTimeout 60\n"
        )


def start_sshd(world):
    if not (os.access(SSHD, os.X_OK) and (ssh := shutil.which("ssh"))):
        pytest.skip("needs OpenSSH: install openssh-server and openssh-client")
    if os.geteuid() == 0:  # As root it will not run without this, which its service would make.
        PRIVILEGE_SEPARATION.mkdir(0o755, exist_ok=True)
    (world.bin / "ssh").symlink_to(ssh)
    return Sshd(world)

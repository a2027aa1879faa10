"""A real Gitea on loopback, installed from conda-forge on first use."""

import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

from tests.support.waiting import wait_until

VERSION = "1.25"
PREFIX = Path(os.environ.get("GITEA_CACHE") or Path.home() / ".cache" / f"craze-gitea-{VERSION}")
PASSWORD = secrets.token_hex(12)
_REAL_ENVIRONMENT = dict(os.environ)  # Each test replaces HOME, where micromamba has its settings.
_SETTINGS = """\
RUN_USER = {user}
RUN_MODE = prod
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1000$50
[api]
MAX_RESPONSE_ITEMS = 5
[oauth2]
ENABLED = false
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


def install():
    if not (PREFIX / "installed").exists():
        assert shutil.which("micromamba"), "Gitea is fetched with micromamba, which is not on PATH"
        shutil.rmtree(PREFIX, ignore_errors=True)
        create = ["micromamba", "create", "-y", "-q", "-p", PREFIX, "-c", "conda-forge"]
        subprocess.run([*create, f"gitea={VERSION}"], check=True, env=_REAL_ENVIRONMENT)
        (PREFIX / "installed").touch()
    return PREFIX / "bin" / "gitea"


class Gitea:
    def __init__(self, url):
        self.url = url
        self.http = httpx2.Client(base_url=f"{url}/api/v1", trust_env=False, timeout=60)

    def call(self, user, method, path, body=None):
        reply = self.http.request(method, path, json=body, auth=(user, PASSWORD))
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def add_user(self, name):
        account = {"username": name, "email": f"{name}@example.com", "password": PASSWORD}
        self.call("owner", "POST", "/admin/users", account | {"must_change_password": False})

    def token(self, user):
        """With the scopes that the manual asks for, and no more."""
        scopes = ["write:issue", "write:repository", "read:user"]
        wanted = {"name": secrets.token_hex(4), "scopes": scopes}
        return self.call(user, "POST", f"/users/{user}/tokens", wanted)

    def is_up(self):
        with suppress(httpx2.TransportError):
            return self.http.get("/version").is_success


@contextmanager
def running_gitea():
    """It has one user, the administrator `owner`."""
    program = install()
    with tempfile.TemporaryDirectory(prefix="gitea-", ignore_cleanup_errors=True) as folder:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        user, settings = pwd.getpwuid(os.getuid()).pw_name, Path(folder, "app.ini")
        settings.write_text(_SETTINGS.format(user=user, port=port))
        command = [program, "--work-path", folder, "--config", settings]
        env = {"HOME": folder, "USER": user, "PATH": f"{program.parent}:{os.defpath}"}
        account = ["--username", "owner", "--password", PASSWORD, "--email", "owner@example.com"]
        log = Path(folder, "log.txt")
        with log.open("wb") as output:
            quietly = {"env": env, "cwd": folder, "stdout": output, "stderr": output}
            for words in (["migrate"], ["admin", "user", "create", "--admin", *account]):
                assert not subprocess.run([*command, *words], **quietly).returncode, log.read_text()
            server = subprocess.Popen([*command, "web"], stdin=subprocess.DEVNULL, **quietly)
        gitea = Gitea(f"http://127.0.0.1:{port}")
        try:
            wait_until(gitea.is_up, lambda: f"Gitea to answer: {log.read_text()[-2000:]}")
            yield gitea
        finally:
            gitea.http.close()
            server.kill()
            server.wait()


if __name__ == "__main__":
    install()

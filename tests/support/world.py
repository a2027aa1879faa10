"""A user's machine in miniature, for running commands as real processes."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from craze.system.interpreter import module_command
from craze.system.process_context import context_of
from tests.support.background import Background
from tests.support.waiting import DEADLINE, wait_until

__all__ = ["World", "wait_until"]

MARKER = "TEST_WORLD_ID"
CRAZE_MARKS = {"CRAZE_HUB_CHILD", "CRAZE_HOST_CHILD", "CRAZE_SPAWNED_BY"}
STARTER = "craze.starter"
OUR_PROGRAMS = ("craze", "craze-fake-agent")
# Linked one by one, because the system's folders may hold a real agent too.
SYSTEM_PROGRAMS = """
    awk basename bash bwrap cat chmod cp cut date dd diff dirname echo env false find git grep head
    id kill ln ls mkdir mkfifo mktemp mv nsenter printenv printf ps pwd readlink rm rmdir sed seq
    setsid sh sleep sort stty tail tee test touch tr true uname unshare wc xargs yes
"""
LOGIN_SHELL = """#!/bin/sh
if [ "$1" = -l ]; then . "$0.exports"; fi
while [ "$1" = -l ] || [ "$1" = -i ]; do shift; done
exec /bin/sh "$@"
"""


def link_programs(folder):
    """Fill `folder` with all that a world has on its PATH."""
    for name in OUR_PROGRAMS:
        (folder / name).symlink_to(Path(sysconfig.get_path("scripts")) / name)
    for name in SYSTEM_PROGRAMS.split():
        if found := shutil.which(name):
            (folder / name).symlink_to(found)
    return folder


class World:
    """A home, a workspace and an environment, and every process that was started in them.

    `env` is the whole environment of later commands, and a test may change it. A command's own
    `env` adds to it; there, None removes a variable. The world's login shell exports `env` too,
    and reads none of the real machine's profiles.
    """

    def __init__(self, root, *, home, runtime_dir, programs):
        self.root, self.home, self.runtime_dir = root, home, runtime_dir
        self.workspace, self.bin = root / "workspace", root / "bin"
        self.craze_home = home / ".craze"
        self.workspace.mkdir()
        self.bin.mkdir()
        (root / "login-shell").write_text(LOGIN_SHELL)
        (root / "login-shell").chmod(0o755)
        self._id = uuid.uuid4().hex
        self._started = []
        self.env = {
            MARKER: self._id,
            "HOME": str(home),
            "PATH": f"{self.bin}:{programs}",
            "LANG": "C.UTF-8",
            "SHELL": str(root / "login-shell"),
            "TERM": "xterm-256color",
            "CRAZE_RUNTIME_DIR": str(runtime_dir),
            "CRAZE_FAKE_SESSION_ID": "fake-{random}",
        }
        self._write_exports()

    def config(self, toml):
        """Replace craze's config file, and return its path."""
        self.craze_home.mkdir(mode=0o700, exist_ok=True)
        path = self.craze_home / "config.toml"
        path.write_text(toml, encoding="utf-8")
        return path

    def program(self, name, script):
        """Put a program on the PATH: Python source, unless it starts with a `#!` line."""
        path = self.bin / name
        first_line = "" if script.startswith("#!") else f"#!{sys.executable}\n"
        path.write_text(first_line + script, encoding="utf-8")
        path.chmod(0o755)
        return path

    def fifo(self, name="fifo"):
        """Make a FIFO to hold the fake agent with. `release` lets it go on."""
        os.mkfifo(self.root / name)
        return self.root / name

    def release(self, fifo):
        """Wait until something reads `fifo`, then give it one byte."""

        def written():
            with suppress(OSError):
                descriptor = os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)
                with os.fdopen(descriptor, "wb", buffering=0) as writer:
                    return writer.write(b"x")

        wait_until(written, f"a reader on {fifo}")

    def environment(self, changes=None):
        self._write_exports()
        merged = self.env | (changes or {})
        return {name: str(value) for name, value in merged.items() if value is not None}

    def run(self, *command, stdin=None, env=None, cwd=None):
        """Run a whole command, such as `"craze", "ps"`. Its output comes back as text."""
        done = subprocess.run(
            [str(word) for word in command],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            stdin=subprocess.DEVNULL if stdin is None else None,
            capture_output=True,
            env=self.environment(env),
            cwd=cwd or self.workspace,
            timeout=DEADLINE,
            start_new_session=True,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        return done

    def start(self, *command, stdin="", env=None, cwd=None):
        """Start a command in the background, with this input. None leaves its stdin open."""
        started = Background(
            [str(word) for word in command],
            Path(tempfile.mkdtemp(prefix="output-", dir=self.root)),
            env=self.environment(env),
            cwd=cwd or self.workspace,
        )
        self._started.append(started)
        if stdin:
            started.write(stdin)
        if stdin is not None:
            started.close_stdin()
        return started

    def processes(self, containing=""):
        """The live processes of this world, however detached, with this in their command line.

        A warm starter is left out, unless `containing` is `STARTER`. Its spare always is.
        """
        found = ((each, command_line(each)) for each in self._all_processes())
        return [
            each
            for each, line in found
            if containing in line
            and (STARTER not in line or (containing == STARTER and not _is_spare(each)))
        ]

    def spares(self):
        """The forks of the world's own starter that wait for a caller."""
        forks = (fork for each in self.processes(STARTER) for fork in each.children())
        return [fork for fork in forks if STARTER in command_line(fork)]

    def use_own_starter(self):
        """Leave the starter that the tests share. The next quick command starts the world's own."""
        self.env.pop("CRAZE_STARTER", None)
        for link in self.runtime_dir.glob("starter-*.sock"):
            link.unlink()

    def start_starter(self):
        """Return the world's own starter once it has served a command.

        One that loaded an install under a second old is replaced at its first command.
        """

        def serving():
            starter = self.starter()
            if starter or not self.processes(STARTER):
                assert self.run("craze", "providers", "--json").returncode == 0
            return starter if starter == self.starter() else None

        return wait_until(serving, "the starter")

    def starter(self):
        """The world's own warm starter, once it listens, or None."""
        if not any(self.runtime_dir.glob("starter-*.sock")):
            return None
        with suppress(psutil.Error, OSError):
            return next(filter(_is_listening, self.processes(STARTER)), None)

    def wait_for_no_processes(self, containing=""):
        wait_until(
            lambda: not self.processes(containing),
            lambda: f"these to end: {[command_line(p) for p in self.processes(containing)]}",
        )

    def close(self):
        wait_until(lambda: not self._kill_processes(), "the world's processes to end")
        for started in self._started:
            started.process.kill()
            started.finish()

    def _write_exports(self):
        given = self.env | {"HOME": None, "PATH": None}  # Those of another machine differ.
        pairs = [(name, str(value)) for name, value in given.items() if value is not None]
        fresh = self.root / f"exports-{uuid.uuid4().hex}"
        lines = (f"export {name}={shlex.quote(value)}\n" for name, value in pairs)
        fresh.write_bytes(os.fsencode("".join(lines)))
        fresh.replace(self.root / "login-shell.exports")

    def _all_processes(self):
        return list(filter(None, map(self._ours, psutil.pids())))

    def _ours(self, pid):
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            environ = process.environ()
            home = Path(environ.get("HOME", "/"))
            is_at_home = home == self.home or home.is_relative_to(self.root)
            # The hub, a sandbox and some agents do not pass the mark on.
            is_craze = is_at_home and (CRAZE_MARKS & environ.keys() or STARTER in process.cmdline())
            if is_craze or environ.get(MARKER) == self._id:
                return process
        return None

    def _kill_processes(self):
        found = self._all_processes()
        for process in found:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        return found


def _is_spare(process):
    """A fork shows the starter's command line until it has a caller."""
    with suppress(psutil.Error):
        return bool(parent := process.parent()) and STARTER in command_line(parent)
    return False


def _is_listening(starter):
    return any(each.laddr for each in starter.net_connections("unix"))


def command_line(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    return link_programs(tmp_path_factory.mktemp("programs"))


def pytest_addoption(parser):
    parser.addoption("--no-starter", action="store_true", help="give each command its own process")


@pytest.fixture(scope="session")
def shared_starter(pytestconfig):
    """The socket of a warm starter that serves world after world, or None if there is none."""
    if pytestconfig.getoption("no_starter") or not context_of(os.getpid()):
        yield None
        return
    with tempfile.TemporaryDirectory(prefix="cz", dir="/tmp") as folder:
        env = {"HOME": folder, "CRAZE_RUNTIME_DIR": folder}
        command = [*module_command(STARTER), "inf"]
        with subprocess.Popen(command, env=env, cwd="/", start_new_session=True) as starter:
            try:
                yield wait_until(lambda: next(Path(folder).glob("*.sock"), None), "the starter")
            finally:
                starter.kill()


@pytest.fixture
def world(tmp_path_factory, home, runtime_dir, programs, shared_starter):
    """It shares the test's own HOME, so a client in the test finds the world's hosts."""
    root = tmp_path_factory.mktemp("world")
    world = World(root, home=home, runtime_dir=runtime_dir, programs=programs)
    if shared_starter:
        (runtime_dir / shared_starter.name).symlink_to(shared_starter)
    else:
        world.env["CRAZE_STARTER"] = "0"
    yield world
    world.close()

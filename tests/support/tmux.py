"""A real terminal for a test: one pane of a private tmux server."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.waiting import DEADLINE, wait_until

CONFIG = """\
set -g status off
set -g remain-on-exit on
set -g escape-time 0
set -g default-terminal screen-256color
"""
# tmux would parse a command of one word as a shell script.
EXEC = ("/bin/sh", "-c", 'exec "$@"', "sh")


class Terminal:
    """The screen stays readable after the command exits."""

    def __init__(self, program, socket, env):
        self._tmux = [program, "-u", "-S", str(socket), "-f", str(socket.with_name("tmux.conf"))]
        self._env = env

    def tmux(self, *words, stdin=None, check=True):
        """Run any tmux command on this terminal's server, and return its output."""
        done = subprocess.run(
            [*self._tmux, *map(str, words)],
            input=stdin,
            env=self._env,
            capture_output=True,
            encoding="utf-8",
            timeout=DEADLINE,
        )
        assert not (check and done.returncode), f"tmux {words[0]}: {done.stderr}"
        return done.stdout

    def type(self, text):
        """Type `text` as it stands."""
        self.tmux("send-keys", "-H", *(f"{byte:x}" for byte in text.encode()))

    def keys(self, *names):
        """Press keys by their tmux names: `Enter`, `Escape`, `C-c`, `Up`, `M-Enter`."""
        self.tmux("send-keys", *names)

    def paste(self, text):
        self.tmux("load-buffer", "-", stdin=text)
        self.tmux("paste-buffer", "-d", "-p", "-r")

    def resize(self, columns, rows):
        self.tmux("resize-window", "-x", columns, "-y", rows)

    def screen(self, *, colours=False):
        return self.tmux("capture-pane", "-p", *(["-e"] if colours else []))

    def wait_for(self, text):
        """Wait until the screen shows `text`, and return that screen."""
        return self.wait_until(lambda screen: text in screen, repr(text))

    def wait_for_no(self, text):
        return self.wait_until(lambda screen: text not in screen, f"{text!r} to go")

    def wait_until(self, condition, what):
        """Wait until `condition(screen)` holds, and return that screen."""
        return wait_until(
            lambda: condition(screen := self.screen()) and screen,
            lambda: f"{what} on this screen:\n{self.screen()}",
        )

    def wait_for_exit(self):
        """Wait for the command to exit, and return its status."""

        def status():
            # tmux 3.3 can miss a pane's SIGCHLD. The exit of any other child makes it look again.
            # Nothing waits for this one, since its own SIGCHLD can be missed too.
            self.tmux("run-shell", "-b", "true")
            return self.tmux("display-message", "-p", "#{pane_dead_status}").strip()

        return int(
            wait_until(status, lambda: f"the command to exit, on this screen:\n{self.screen()}")
        )

    def kill(self):
        """Close the terminal, as a dropped connection would: the command gets SIGHUP."""
        self.tmux("kill-server", check=False)


class Tmux:
    """Opens terminals in a world, each on a server of its own."""

    def __init__(self, program, world):
        self._program, self._world, self._terminals = program, world, []
        self._folder = Path(tempfile.mkdtemp(prefix="tmux", dir="/tmp"))
        (self._folder / "tmux.conf").write_text(CONFIG)

    def start(self, *command, size=(100, 30), env=None, cwd=None):
        socket = self._folder / str(len(self._terminals))
        terminal = Terminal(self._program, socket, self._world.environment(env))
        self._terminals.append(terminal)
        place = ("-x", size[0], "-y", size[1], "-c", cwd or self._world.workspace)
        terminal.tmux("new-session", "-d", *place, *EXEC, *command)
        return terminal

    def close(self):
        for terminal in self._terminals:
            terminal.kill()
        shutil.rmtree(self._folder)


@pytest.fixture
def tmux(world):
    terminals = Tmux(shutil.which("tmux") or pytest.skip("tmux is not installed"), world)
    yield terminals
    terminals.close()

"""A command that runs beside the test, whose output can be read at any time."""

import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.waiting import DEADLINE, wait_until


class _Command(subprocess.Popen):
    """A killed command's fork of the warm starter dies a moment later. `wait` waits for both."""

    output = None

    def wait(self, timeout=None):
        if (status := super().wait(timeout)) < 0 and self.output:
            output, self.output = self.output, None
            wait_until(lambda: not _forks_left(output), "the command's fork to die")
        return status


def _forks_left(output):
    """A dying process loses its command line before it lets go of its locks."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.ppid() > 1 and "craze.starter" in psutil.Process(process.ppid()).cmdline():
                with suppress(psutil.ZombieProcess):
                    if process.cmdline() and Path(f"/proc/{process.pid}/fd/1").resolve() != output:
                        continue
                return True
    return False


class Background:
    """Output goes to files in `folder`, so the command never blocks on a full pipe."""

    def __init__(self, command, folder, *, env, cwd):
        self._stdout, self._stderr = folder / "stdout", folder / "stderr"
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self.process = _Command(
                command,
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                bufsize=0,
                env=env,
                cwd=cwd,
                start_new_session=True,
            )
        self.process.output = self._stdout.resolve()
        self.pid = self.process.pid

    @property
    def stdout(self):
        return self._stdout.read_bytes().decode(errors="replace")

    @property
    def stderr(self):
        return self._stderr.read_bytes().decode(errors="replace")

    def write(self, data):
        self.process.stdin.write(data.encode() if isinstance(data, str) else data)

    def close_stdin(self):
        self.process.stdin.close()

    def signal(self, number):
        self.process.send_signal(number)

    def wait_for(self, text):
        """Wait for `text` on either stream; fail at once if the command exits without it."""

        def printed():
            return text in self.stdout or text in self.stderr

        def awaited():
            return f"{text!r}\nstdout: {self.stdout[-2000:]}\nstderr: {self.stderr[-2000:]}"

        wait_until(lambda: printed() or self.process.poll() is not None, awaited)
        assert printed(), f"exit status {self.process.returncode} before {awaited()}"

    def finish(self):
        """Close stdin, wait for the exit, and return what `subprocess.run` would."""
        self.close_stdin()
        status = self.process.wait(DEADLINE)
        return subprocess.CompletedProcess(self.process.args, status, self.stdout, self.stderr)

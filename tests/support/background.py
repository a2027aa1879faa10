"""A command that runs beside the test, whose output can be read at any time."""

import subprocess

from tests.support.waiting import DEADLINE, wait_until


class Background:
    """Output goes to files in `folder`, so the command never blocks on a full pipe."""

    def __init__(self, command, folder, *, env, cwd):
        self._stdout, self._stderr = folder / "stdout", folder / "stderr"
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                bufsize=0,
                env=env,
                cwd=cwd,
                start_new_session=True,
            )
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

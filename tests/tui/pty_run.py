"""A program on a real pty, with every byte that it wrote and a screen made from them."""

import fcntl
import os
import select
import struct
import subprocess
import termios
import time

import pyte

from tests.support.waiting import DEADLINE


class Screen(pyte.Screen):
    def select_graphic_rendition(self, *attributes, private=False):
        """Ignore a query about keyboard modes, which pyte mistakes for a change of colour."""
        if not private:
            super().select_graphic_rendition(*attributes)


class PtyRun:
    def __init__(self, world, *command, size=(100, 30), env=None, cwd=None):
        self.master, self.slave = os.openpty()
        self.modes_before = self.modes()
        self.output, self.timeout = bytearray(), DEADLINE
        self.screen = Screen(*size)
        self._stream, self._fed = pyte.ByteStream(self.screen), 0
        self.resize(*size)
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            env=world.environment(env),
            cwd=cwd or world.workspace,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)

    def modes(self):
        return termios.tcgetattr(self.master)

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def write(self, text):
        data = text.encode() if isinstance(text, str) else text
        while data:
            data = data[os.write(self.master, data[:512]) :]
            self.read(0)

    def read(self, seconds):
        """Read what arrives within `seconds`. Return False if nothing did."""
        if ready := select.select([self.master], [], [], seconds)[0]:
            self.output += os.read(self.master, 1 << 16)
        return bool(ready)

    def text(self):
        self._stream.feed(bytes(self.output[self._fed :]))
        self._fed = len(self.output)
        return "\n".join(self.screen.display)

    def until(self, condition, what):
        give_up = time.monotonic() + self.timeout
        while not condition():
            assert time.monotonic() < give_up, f"waited for {what} on this screen:\n{self.text()}"
            self.read(0.05)

    def wait_for(self, text):
        self.until(lambda: text in self.text(), repr(text))

    def wait_for_bytes(self, data, start=0):
        """Wait on the raw output. This is cheaper than `wait_for`, so benchmarks use it."""
        self.until(lambda: self.output.find(data, start) >= 0, repr(data))

    def finish(self):
        self.until(lambda: self.process.poll() is not None and not self.read(0), "the exit")
        return self.process.returncode

"""A faked outside world: a new home, and no way to look up a name, connect or run a program."""

import logging
import os
import socket
import tempfile
from contextlib import ExitStack, contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from unittest.mock import patch

import trio
import trio.testing

WAYS_OUT = (
    *("socket.getaddrinfo", "socket.gethostbyname", "socket.socket.connect"),
    *("socket.socket.connect_ex", "socket.socket.sendto", "subprocess.Popen.__init__"),
    *("os.posix_spawn", "os.fork", "os.execve", "os.kill", "os.killpg"),
)


def _refuse(*_, **__):
    raise FileNotFoundError(2, "No such file or directory")


@contextmanager
def sealed(fakes=None, **variables):
    """Yield the home. A crash that was caught and logged in the block is raised at its end."""
    logged = BufferingHandler(10_000)
    with tempfile.TemporaryDirectory(prefix="cz", dir="/tmp") as folder, ExitStack() as stack:
        home = Path(folder).resolve()
        own = {"HOME": str(home), "CRAZE_RUNTIME_DIR": str(home / "run"), **variables}
        stack.enter_context(patch.dict(os.environ, own, clear=True))
        replaced = {**dict.fromkeys(WAYS_OUT, _refuse), "os.fsync": lambda _: None, **(fakes or {})}
        for name, fake in replaced.items():
            stack.enter_context(patch(name, fake))
        logging.root.addHandler(logged)
        stack.callback(logging.root.removeHandler, logged)
        yield home
    for record in logged.buffer:
        if record.exc_info:
            raise AssertionError(record.getMessage()) from record.exc_info[1]


def run_in_virtual_time(function, *arguments):
    """Time passes only in `settle`, so no deadline overtakes a thread."""
    return trio.run(function, *arguments, clock=trio.testing.MockClock())


async def settle(seconds=0):
    """Let `seconds` pass, and wait until no task or thread has anything to do."""
    trio.lowlevel.current_clock().jump(seconds)
    await trio.testing.wait_all_tasks_blocked()
    while trio.testing.active_thread_count():
        await trio.testing.wait_all_threads_completed()
        await trio.testing.wait_all_tasks_blocked()


class MemorySocket(trio.abc.HalfCloseableStream):
    """Stands where a TCP stream and its socket would. It collects what it is sent."""

    family = socket.AF_INET

    def __init__(self, *incoming):
        self.incoming, self.sent, self.socket = trio.testing.MemoryReceiveStream(), b"", self
        self.is_closed = False
        for data in incoming:
            self.incoming.put_data(data)

    def ended(self):
        self.incoming.put_eof()
        return self

    async def receive_some(self, max_bytes=None):
        return await self.incoming.receive_some(max_bytes)

    async def send_all(self, data):
        await trio.lowlevel.checkpoint()
        if self.is_closed:
            raise trio.ClosedResourceError
        self.sent += bytes(data)

    async def send_eof(self):
        await trio.lowlevel.checkpoint()

    wait_send_all_might_not_block = send_eof

    def close(self):
        self.is_closed = True
        self.incoming.close()

    async def aclose(self):
        self.close()

    def setsockopt(self, *_):
        pass

    def getsockname(self):
        return "127.0.0.1", 1

    getpeername = getsockname

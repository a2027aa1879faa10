"""Reading and writing descriptors that other processes share, in a way that can be cancelled.

Trio's own streams switch a descriptor to non-blocking mode, which breaks the shell and every
other program on the same terminal or pipe. These functions wait first and then make a call that
will not block. Errors are `OSError`s, and one task at a time may use a descriptor.
"""

import os
import select
import stat
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import trio

from craze.system.files import too_large

STDIN, STDOUT, STDERR = 0, 1, 2
_READ_BYTES = 64 * 1024


class StdioStream(trio.abc.Stream):
    """Standard input and output as one stream. Closing it leaves both open."""

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        return await read_some(STDIN, max_bytes or _READ_BYTES)

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        try:
            await write_stdout(bytes(data))
        except OSError as error:
            raise trio.BrokenResourceError from error

    async def wait_send_all_might_not_block(self) -> None:
        await _ready(trio.lowlevel.wait_writable, STDOUT)

    async def aclose(self) -> None:
        await trio.lowlevel.checkpoint()


async def read_some(descriptor: int = STDIN, most: int = _READ_BYTES) -> bytes:
    """Read the next bytes to arrive, or `b""` at the end. Cancelling it loses nothing."""
    while True:
        await _ready(trio.lowlevel.wait_readable, descriptor)
        with suppress(BlockingIOError):
            return os.read(descriptor, most)


async def read_all(descriptor: int = STDIN, *, limit: int | None = None) -> bytes:
    """Read to the end. Past `limit` bytes it raises `EFBIG` at once."""
    data = bytearray()
    while chunk := await read_some(descriptor):
        data += chunk
        if limit is not None and len(data) > limit:
            raise too_large(limit)
    return bytes(data)


async def read_file(path: str | Path, *, limit: int | None = None) -> bytes:
    """Like `read_all`, for a file or for a FIFO whose writer may not have opened it yet."""

    def read() -> bytes:
        with Path(path).open("rb") as file:
            return file.read(-1 if limit is None else limit + 1)

    # In a thread, because macOS never announces the end of a FIFO to an event loop.
    data = await trio.to_thread.run_sync(read, abandon_on_cancel=True)
    if limit is not None and len(data) > limit:
        raise too_large(limit)
    return data


async def write_stdout(output: str | bytes) -> None:
    """Write to standard output, with no buffer in between."""
    await write_all(STDOUT, output)


async def write_all(descriptor: int, output: str | bytes) -> None:
    """Write all of `output`, waiting for a slow reader. If cancelled, a part may have gone out."""
    rest = memoryview(output.encode("utf-8", "replace") if isinstance(output, str) else output)
    is_terminal = os.isatty(descriptor)
    while rest:
        await _ready(trio.lowlevel.wait_writable, descriptor)
        with suppress(BlockingIOError):  # Another program may have made it non-blocking.
            if is_terminal:  # A terminal does not say how much room it has.
                written = await trio.to_thread.run_sync(
                    os.write, descriptor, rest[: select.PIPE_BUF], abandon_on_cancel=True
                )
            else:
                written = _write_while_ready(descriptor, rest)
            rest = rest[written:]


def _write_while_ready(descriptor: int, data: memoryview) -> int:
    """Write what fits without blocking. A ready pipe promises room for only `PIPE_BUF` bytes."""
    ready = select.poll()
    ready.register(descriptor, select.POLLOUT)
    written = 0
    with suppress(BlockingIOError):
        while written < len(data) and ready.poll(0):
            written += os.write(descriptor, data[written : written + select.PIPE_BUF])
    return written


async def _ready(wait: Callable[[int], Awaitable[None]], descriptor: int) -> None:
    # A regular file is always ready. macOS accepts a wait for one, which at its end never returns.
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        with suppress(OSError):  # /dev/null cannot be waited for, and never needs to be.
            await wait(descriptor)
            return
    await trio.lowlevel.checkpoint()

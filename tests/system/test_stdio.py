import os
import termios
import tty
from pathlib import Path

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from craze.system.stdio import read_all, read_file, read_some, write_all

FLOOD = bytes(range(256)) * 1200


@pytest.fixture(params=["pipe", "terminal"])
def ends(request):
    reading, writing = os.pipe() if request.param == "pipe" else os.openpty()
    if request.param == "terminal":
        tty.setraw(writing)
    yield reading, writing
    os.close(reading)
    os.close(writing)


async def test_a_flood_crosses_whole_and_the_descriptors_stay_blocking(ends):
    reading, writing = ends
    received = b""
    async with trio.open_nursery() as nursery:
        nursery.start_soon(write_all, writing, FLOOD)
        while len(received) < len(FLOOD):
            received += await read_some(reading)
            assert os.get_blocking(reading)
            assert os.get_blocking(writing)
    assert received == FLOOD


async def test_a_silent_writer_and_a_stalled_reader_can_be_given_up_on(ends):
    reading, writing = ends
    if os.isatty(writing):
        termios.tcflow(writing, termios.TCOOFF)  # As Ctrl+S does.
    for operation in (lambda: read_some(reading), lambda: write_all(writing, FLOOD)):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(operation)
            await wait_all_tasks_blocked()
            nursery.cancel_scope.cancel()
        assert nursery.cancel_scope.cancelled_caught


async def test_a_reader_that_left_is_a_broken_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    with pytest.raises(BrokenPipeError):
        await write_all(writing, "hello")
    os.close(writing)


async def test_plain_files_and_devices(tmp_path):
    with (tmp_path / "file").open("w") as file:
        await write_all(file.fileno(), "日本語" * 9000)
    assert await read_file(tmp_path / "file") == ("日本語" * 9000).encode()
    with Path(os.devnull).open() as nothing:  # noqa: ASYNC230
        assert await read_all(nothing.fileno()) == b""
    with pytest.raises(OSError, match="larger than 100,000 bytes"):
        await read_file("/dev/zero", limit=100_000)


async def test_a_fifo_waits_for_its_writer(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(trio.Path(fifo).write_text, "late")
        assert await read_file(fifo) == b"late"

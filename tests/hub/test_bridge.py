import random
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.cli.hosts import listed
from tests.support.waiting import DEADLINE


@contextmanager
def bridged(world, **streams):
    """A bridge, and the host's end of its connection."""
    with socket.socket(socket.AF_UNIX) as listener, listed(socket=f"{world.runtime_dir}/s"):
        listener.bind(f"{world.runtime_dir}/s")
        listener.listen()
        listener.settimeout(DEADLINE)
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        with subprocess.Popen(["craze", "bridge"], env=world.environment(), **streams) as bridge:
            try:
                with listener.accept()[0] as host:
                    yield bridge, host
            finally:
                bridge.kill()


def test_bytes_pass_verbatim_and_replies_outlast_the_end_of_input(world):
    data = random.Random(1).randbytes(300_000)
    (source := world.root / "in").write_bytes(data)
    with (
        source.open("rb") as stdin,
        (world.root / "out").open("wb") as stdout,
        bridged(world, stdin=stdin, stdout=stdout) as (bridge, host),
    ):
        host.sendall(b"".join(iter(lambda: host.recv(65536), b""))[::-1])
        host.close()
        assert (bridge.wait(DEADLINE), bridge.stderr.read()) == (0, b"")
    assert (world.root / "out").read_bytes() == data[::-1]


def test_the_sockets_end_is_the_bridges_even_with_input_open(world):
    with bridged(world, stdin=subprocess.PIPE) as (bridge, host):
        host.sendall(b"no newline")
        assert bridge.stdout.read(10) == b"no newline"
        host.close()
        assert bridge.wait(DEADLINE) == 0


@pytest.mark.parametrize("noticed_by", ["a look", "a write"])
def test_a_reader_that_has_gone_ends_the_bridge(world, noticed_by):
    stdin = subprocess.DEVNULL if noticed_by == "a look" else subprocess.PIPE
    with bridged(world, stdin=stdin) as (bridge, host):
        bridge.stdout.close()
        if noticed_by == "a write":
            host.sendall(b"x")
        assert bridge.wait(DEADLINE) == 1
        assert bridge.stderr.read() == b"craze bridge: its reader went away (stdout closed)\n"


def test_which_session_is_meant(inline):
    with listed(provider="grok", workspace="/a") as one, listed(), listed(stopping=True):
        code, _, stderr = inline.outcome("bridge")
        assert (code, f"{one.craze_session_id} (grok, /a)" in stderr) == (1, True)
        assert stderr.startswith("craze bridge: 2 sessions running; pass --session <id>: ")
        assert inline.outcome("bridge", "--session", one.craze_session_id[-8:]) == (
            1,
            "",
            f"craze bridge: session {one.craze_session_id} is unreachable: "
            "no such file or directory\n",
        )

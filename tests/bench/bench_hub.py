"""Listing sessions, the bridge, how soon a change is seen, and what idling costs."""

import socket
import statistics
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

from tests.bench.figures import Figure
from tests.bench.measuring import paired_medians, pss_mib, seconds, timing
from tests.cli.hosts import listed
from tests.hub.conftest import CONFIG, Craze
from tests.hub.shed import Lane, Link, Source

HOSTS = 50
IDLE_SECONDS = 40
PUMPED_MIB = 256
HELLO = (
    '{"jsonrpc":"2.0","id":1,"method":"hello","params":{"protocols":[1],"client":{"kind":"b"}}}\n'
)


def measure(world):
    world.config(CONFIG)
    yield _throughput(world)
    first = Craze(world).new("hi")  # A host with no prompt leaves after five minutes.
    ps = timing(world, "craze", "ps", expect=first["sessionId"][-8:])
    bridge = timing(world, "craze", "bridge", "--hub", stdin=HELLO, expect='"hub"')
    version = timing(world, "craze", "version")
    alone, start, bare = paired_medians(ps, bridge, version)
    yield Figure("ps: 1 session", alone, "s", baseline=bare, against="craze version")
    yield Figure("bridge --hub: to hello", start, "s", baseline=bare, against="craze version")

    with closing(Link(world)) as link, closing(Link(world)) as spliced:
        for _ in range(HOSTS - 1):
            link.call("session.create", cwd=str(world.workspace), prompt="hi")
        many, bare = paired_medians(ps, version)
        yield Figure(f"ps: {HOSTS} sessions", many, "s", baseline=bare, against="craze version")
        source, lane = Source(link), Lane(spliced, first["hostId"])
        delays = [seconds(lambda n=n: _rename(source, lane, str(n))) for n in range(20)]
        yield Figure("row change to a subscriber: median", statistics.median(delays), "s")
        yield Figure("row change to a subscriber: worst of 20", max(delays), "s", under=0.5)
        hub = world.processes("-m craze hub")
        everyone = hub + world.processes("-m craze serve")
        assert len(everyone) == HOSTS + 1
        yield Figure(f"idle CPU: hub and {HOSTS} hosts", _idle_percent(everyone), "%", under=3)
        yield Figure(f"hub: memory with {HOSTS} hosts", pss_mib(hub), "MiB")


def _rename(source, lane, title):
    """Back to back, so each change also waits out the pauses that the last one began."""
    lane.act("session.setTitle", title=title)
    source.wait_for_row(lane.row["hostId"], title=title)


def _idle_percent(processes):
    """Of one core, with a subscriber. The kernel's tick is too coarse for so little."""

    def used():
        try:
            return sum(map(_nanoseconds_run, processes)) / 1e9
        except OSError:
            return sum(sum(process.cpu_times()[:2]) for process in processes)

    before = used()
    time.sleep(IDLE_SECONDS)
    return 100 * (used() - before) / IDLE_SECONDS


def _nanoseconds_run(process):
    return int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0])


def _throughput(world):
    path = world.runtime_dir / "source"

    def serve(listener):
        with listener.accept()[0] as client:
            for _ in range(PUMPED_MIB):
                client.sendall(bytes(2**20))

    def pumping(*command):
        def sample():
            server = threading.Thread(target=serve, args=[listener])
            server.start()
            with subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=world.environment()
            ) as pump:
                pump.stdout.read(1)  # The start is another figure.
                took = seconds(lambda: sum(map(len, iter(lambda: pump.stdout.read(2**20), b""))))
            server.join()
            assert pump.returncode == 0
            return PUMPED_MIB / took

        return sample

    cat = (
        "import os, socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); "
        "os.dup2(s.fileno(), 0); os.execvp('cat', ['cat'])"
    )
    with socket.socket(socket.AF_UNIX) as listener, listed(socket=str(path)):
        listener.bind(str(path))
        listener.listen()
        ours, theirs = paired_medians(
            pumping("craze", "bridge"), pumping(sys.executable, "-c", cat, path), runs=3
        )
    return Figure("bridge: throughput", ours, "MiB/s", baseline=theirs, against="cat")

"""A session with a journal of 20 and of 200 MB, beside one of a single turn.

Times are processor times, of the command and of the host that it loads.
"""

import random
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing
from dataclasses import replace
from functools import partial

import psutil

from craze.store.earlier_runs import session_runs
from protocol.codec import encode
from protocol.control.events import DoneEvent, TextEvent, ThoughtEvent, Turn, TurnEvent
from protocol.times import format_time
from tests.bench.bench_search import Corpus
from tests.bench.figures import Figure
from tests.bench.hosted import end_hosts, entries, new_host
from tests.bench.measuring import paired_medians
from tests.fleet.journals import NOON

MEGABYTES = (20, 200)
LINE = b'{"ts":"%b","type":"event","seq":%d,"at":"%b","eventType":"%b","event":%b}\n'
# A child's peak starts at its parent's size, so a small parent runs the command and reports it.
MEASURED = """import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, used = os.wait4(child.pid, 0)
print(status, used.ru_utime + used.ru_stime, used.ru_maxrss)"""


def measure(world):
    world.env["CRAZE_STARTER"] = "0"  # `wait4` sees nothing of what a fork of the starter uses.
    world.config('provider = "fake"\n[agents.fake]\ncommand = ["craze-fake-agent"]')
    small, corpus = new_session(world), Corpus(random.Random(9))
    for megabytes in MEGABYTES:
        session, size = new_session(world), f"{megabytes} MB"
        (run,) = session_runs(str(world.workspace), session)
        fill(run.path, megabytes * 10**6, corpus)
        for name, job in ("logs -n 5", last_lines), ("a load", load):
            peaks = []
            samplers = (partial(job, world, session, peaks), partial(job, world, small, []))
            took, usual = paired_medians(*samplers, runs=3)
            yield Figure(
                f"{name}, {size}", took, "s", baseline=usual, against="one turn", ratio_under=3
            )
            yield Figure(f"{name}, {size}: peak memory", max(peaks), "MiB", under=100)
        took, peak = cost(world, "logs", session)
        yield Figure(f"a whole logs, {size}", took, "s")
        yield Figure(f"a whole logs, {size}: peak memory", peak, "MiB", under=100)
        yield index_size(world, size)
        cost(world, "purge", "--force", session)
        (world.craze_home / "search.db").unlink()


def new_session(world):
    session = new_host(world).craze_session_id
    end_hosts(world)
    return session


def fill(path, size, corpus):
    """Turns of reasoning, calls and a reply, streamed a few words at a time."""
    seq = 1000
    with path.open("ab") as file:
        while file.tell() < size:
            calls = [event for n in range(4) for event in corpus.call(f"call-{seq}-{n}")]
            for event in (
                TurnEvent(Turn("t", "started", corpus.text(200))),
                *map(ThoughtEvent, corpus.chunks(900, 20)),
                *calls,
                *map(TextEvent, corpus.chunks(1500, 20)),
                DoneEvent("end_turn"),
                TurnEvent(Turn("t", "ended", stop_reason="end_turn")),
            ):
                at = format_time(NOON + (seq := seq + 1) / 10)
                body, kind = encode(replace(event, at=at)), event.TAG[1].encode()
                file.write(LINE % (at.encode(), seq, at.encode(), kind, body))


def cost(world, *words):
    """A command's seconds, and its peak in MiB."""
    command = [sys.executable, "-S", "-c", MEASURED, "craze", *words]
    options = {"env": world.environment(), "cwd": world.workspace, "capture_output": True}
    done = subprocess.run(command, check=True, stdin=subprocess.DEVNULL, **options)
    status, took, peak = map(float, done.stdout.split())
    assert status == 0, done.stderr
    return took, peak / (2**20 if sys.platform == "darwin" else 2**10)


def last_lines(world, session, peaks):
    took, peak = cost(world, "logs", session, "-n", "5")
    peaks.append(peak)
    return took


def load(world, session, peaks):
    took, peak = cost(world, "send", "--wait", session, "hi")
    (host,) = (psutil.Process(entry.pid) for entry in entries(world))
    took += sum(host.cpu_times()[:2])
    peaks += [peak, peak_of(host)]
    end_hosts(world)
    return took


def peak_of(process):
    """In MiB. Off Linux, its present size."""
    if sys.platform != "linux":
        return process.memory_info().rss / 2**20
    with open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 2**10


def index_size(world, size):
    cost(world, "search", "import")
    with closing(sqlite3.connect(path := world.craze_home / "search.db")) as db:
        text = sum(len(zlib.decompress(row[0])) for row in db.execute("SELECT text FROM passages"))
    stored = path.stat().st_size / 1e6
    name = f"the search index, {size}"
    return Figure(name, stored, "MB", baseline=text / 1e6, against="its text", ratio_under=1.5)

"""The everyday commands in a home of 500 and of 5,000 sessions, against one that has only theirs.

The sessions are copies of a real one, all in one workspace, each with its row, label, journal,
result and checkpoint ledger. CPU time counts the command and every process that it leaves running.
"""

import json
import resource
import statistics
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from craze.store.index import record_session
from craze.store.index_file import read_lines
from craze.store.paths import index_path
from craze.store.session_metadata import METADATA
from craze.system.ids import uuid7
from craze.system.locks import is_held
from tests.bench.figures import Figure
from tests.bench.measuring import paired_medians
from tests.bench.worlds import temporary_world
from tests.support.repository import repository
from tests.support.waiting import wait_until

SIZES, AIM, RUNS, SAVES = (500, 5000), 1.5, 5, 2000
CONFIG = 'provider = "fake"\n[agents.fake]\ncommand = ["craze-fake-agent"]\n'


class Home:
    """Made while its world's environment is this process's."""

    def __init__(self, world, size):
        self.world, self.size = world, size
        world.env["CRAZE_STARTER"] = "0"  # `getrusage` sees nothing of the starter's forks.
        world.config(CONFIG)
        repository(world.workspace, {"a": "one\n"})
        self.ended = self.new("--title", "the ended one")
        self.stop(self.ended)
        _copy_session(world.craze_home, self.ended, size)
        self.running = self.new()
        self.run("ps")

    def run(self, *words):
        done = self.world.run("craze", *words)
        assert done.returncode == 0, f"{words}: {done.stderr}"
        return done.stdout

    def new(self, *flags):
        return json.loads(self.run("new", "--wait", "--json", "--label", "l", *flags, "hi"))[
            "session"
        ]

    def stop(self, session):
        self.run("stop", session)
        lock = self.world.home / ".cache/craze/locks" / f"{session}.lock"
        wait_until(lambda: not is_held(lock), "the host to stop")

    def cost(self, job, afterwards=lambda result: None):
        """The seconds and CPU seconds of one job."""
        cpu, start = self._cpu(), time.perf_counter()
        result = job()
        spent = time.perf_counter() - start, self._cpu(cpu)
        afterwards(result)
        return spent

    def _cpu(self, before=None):
        """Each process's so far, or with an earlier reading the sum since then."""
        now = {0: sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])}
        for process in self.world.processes():
            with suppress(psutil.Error):
                now[process.pid] = sum(process.cpu_times()[:4])
        return now if before is None else sum(now[pid] - before.get(pid, 0) for pid in now)


def _running(*words):
    return lambda home: home.cost(lambda: home.run(*(w.format(home=home) for w in words)))


JOBS = {
    "ps": _running("ps"),
    "info": _running("info", "{home.running}"),
    "info, by title": _running("info", "the ended one"),
    "new --wait": lambda home: home.cost(home.new, home.stop),
    "send --wait": _running("send", "--wait", "{home.running}", "hi"),
    "send --wait, with a load": lambda home: home.cost(
        partial(home.run, "send", "--wait", home.ended, "hi"), lambda _: home.stop(home.ended)
    ),
}


def measure(world):
    empty = Home(world, 0)
    saves = {}
    for size in SIZES:
        with temporary_world() as other:
            full = Home(other, size)
            for name, job in JOBS.items():
                yield from _compared(
                    f"{name}, {size:,} sessions", partial(job, full), partial(job, empty)
                )
            saves[size] = _saving()
    small, large = SIZES
    name = f"saving a session among {large:,}: mean CPU"
    yield Figure(
        name, saves[large], "s", baseline=saves[small], against=f"{small}", ratio_under=AIM
    )


def _compared(name, in_full, in_empty):
    cpu = [], []

    def sampler(job, samples):
        took, used = job()
        samples.append(used)
        return took

    times = paired_medians(
        partial(sampler, in_full, cpu[0]), partial(sampler, in_empty, cpu[1]), runs=RUNS
    )
    cpus = [statistics.median(samples[1:]) for samples in cpu]
    for what, (value, baseline) in {name: times, f"{name}: CPU": cpus}.items():
        yield Figure(what, value, "s", baseline=baseline, against="empty home", ratio_under=AIM)


def _saving():
    """Enough saves to include the compactions."""
    start = time.process_time()
    for _ in range(SAVES):
        record_session(provider="fake", session_id="saved", cwd="/w", craze_id="saved-often")
    return (time.process_time() - start) / SAVES


def _copy_session(home, session, count):
    row = json.loads(read_lines()[-1])
    paths = [*home.glob("journal/*/*.jsonl"), *home.glob(f"results/{session}/*")]
    paths += home.glob(f"checkpoints/sessions/{session}/ledger.jsonl")
    files = {str(path): path.read_text() for path in paths}
    copies = [(uuid7(), uuid7()) for _ in range(count)]
    with index_path().open("a") as index:
        for number, (new, run) in enumerate(copies):
            for name, text in files.items():
                path = Path(name.replace(session, new).replace(row["incarnation"], run))
                path.parent.mkdir(0o700, exist_ok=True)
                path.write_text(text.replace(session, new).replace(row["incarnation"], run))
            own = {"sessionId": f"fake-{new}", "crazeId": new, "incarnation": run}
            print(json.dumps(row | own | {"title": f"task {number}"}), file=index)
    with METADATA.writing() as db:
        query = "INSERT INTO identities VALUES (?, '', '[\"l\"]', 0, '', 0, '')"
        db.executemany(query, [(new,) for new, _ in copies])

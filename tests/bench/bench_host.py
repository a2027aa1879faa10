"""One host under load, and many at rest."""

from contextlib import closing
from functools import partial

import psutil

from tests.bench.bench_fake_agent import drain_flood
from tests.bench.figures import Figure
from tests.bench.hosted import chunk_latency, counted, end_hosts, have_hosts, idle_mib, new_host
from tests.bench.measuring import paired_medians, seconds, watching_pss
from tests.bench.peers import RELEASE, WANTED, in_release, shared_agent
from tests.fake_agent.client import Client

HOSTS, CHUNKS = 20, 100_000
ALTERNATE_IN_RELEASE = f"""
from tests.bench.hosted import counted, new_host
from tests.bench.peers import shared_agent
from tests.bench.worlds import temporary_world

with temporary_world() as world:
    shared_agent(world)
    print(counted(new_host(world), "alternate", {CHUNKS}))
"""


def measure(world):
    program = shared_agent(world)
    entry = new_host(world)  # Alone, since hosts that share pages would flatter its memory.
    host = psutil.Process(entry.pid)
    yield Figure("host: chunk latency, p50", chunk_latency(entry), "s", under=0.0015)
    with closing(Client(world, program)) as agent, watching_pss([host]) as samples:
        agent.open()
        flood, direct = paired_medians(
            partial(counted, entry, "flood", CHUNKS),
            lambda: seconds(lambda: drain_flood(agent)),
            runs=5,
        )
    name = f"host: flood {CHUNKS}"
    yield Figure(name, flood, "s", baseline=direct, against="no host", under=2)
    yield Figure(f"{name}, peak memory", max(samples), "MiB", under=50)
    name = f"host: alternate {CHUNKS}"
    with watching_pss([host]) as samples:
        unmerged = counted(entry, "alternate", CHUNKS)
    yield Figure(name, unmerged, "s", baseline=flood, against="flood")
    yield Figure(f"{name}, peak memory", max(samples), "MiB")
    idle = [each for each in have_hosts(world, HOSTS + 1) if each != host]
    host.terminate()
    host.wait()
    yield Figure(f"host: idle, each of {HOSTS}", idle_mib(world, idle), "MiB", under=12)
    if WANTED:
        yield beside_release(world)


def beside_release(world):
    """Each run has a new host, and the release brings its own client, host and agent."""
    end_hosts(world)
    ours, theirs = paired_medians(
        lambda: counted(new_host(world), "alternate", CHUNKS),
        lambda: float(in_release(ALTERNATE_IN_RELEASE)),
        runs=3,
    )
    name = f"host: alternate {CHUNKS}, beside the release"
    return Figure(name, ours, "s", baseline=theirs, against=RELEASE, ratio_under=0.5)

"""Ten times the usual size: neither time nor memory may grow faster than the work."""

import time
from functools import partial

import psutil
import trio

from craze.client.session import open_session
from craze.client.transport import socket_dialer
from tests.bench.figures import Figure
from tests.bench.hosted import counted, end_hosts, have_hosts, new_host
from tests.bench.measuring import paired_medians, pss_mib, timing, watching_pss
from tests.bench.peers import shared_agent

LINEAR = 12  # Ten, and a fifth more for a machine's drift.


def measure(world):
    shared_agent(world)
    for what, usual, costs in (
        ("events", 100_000, partial(_in_turn, events)),
        ("clients", 5, partial(_in_turn, clients)),
        ("entries in a snapshot", 500, snapshots),
        ("sessions", 20, partial(_in_turn, sessions)),
    ):
        small, large = costs(world, (usual, 10 * usual))
        end_hosts(world)
        for (figure, unit), value in large.items():
            yield Figure(
                f"{10 * usual:,} {what}: {figure}",
                value,
                unit,
                baseline=small[figure, unit],
                against=f"{usual:,}",
                ratio_under=LINEAR,
            )


def events(world, count):
    return _on_a_new_host(world, lambda entry: counted(entry, "alternate", count))


def clients(world, count):
    return _on_a_new_host(world, lambda entry: counted(entry, "alternate", 2000, count))


def snapshots(world, counts):
    """An attach is brief enough for drift to swamp it, so both hosts live and take turns."""
    samplers, hosts = [], []
    for count in counts:
        counted(entry := new_host(world), "alternate", count)
        samplers.append(partial(trio.run, _attach, entry, count))
        hosts.append(psutil.Process(entry.pid))
    with watching_pss(hosts[:1]) as small, watching_pss(hosts[1:]) as large:
        for attach in samplers:
            attach()
    return [
        {("time", "s"): took, ("host's peak memory", "MiB"): max(samples)}
        for took, samples in zip(paired_medians(*samplers), (small, large), strict=True)
    ]


def sessions(world, count):
    hosts = have_hosts(world, count)
    [listing] = paired_medians(timing(world, "craze", "ps"), runs=5)
    assert len(world.run("craze", "ps").stdout.splitlines()) == 1 + count
    return {
        ("ps", "s"): listing,
        ("hosts' memory", "MiB"): pss_mib(hosts),
        ("hub's memory", "MiB"): pss_mib(world.processes("-m craze hub")),
    }


def _in_turn(cost, world, counts):
    return [cost(world, count) for count in counts]


def _on_a_new_host(world, work):
    end_hosts(world)
    entry = new_host(world)
    with watching_pss([psutil.Process(entry.pid)]) as samples:
        took = work(entry)
    return {("time", "s"): took, ("host's peak memory", "MiB"): max(samples)}


async def _attach(entry, count):
    async with open_session(socket_dialer(entry.socket), "bench") as session:
        start = time.perf_counter()
        await session.attach()
        took = time.perf_counter() - start
        assert len(session.mirror.model.main.entries) >= count
        return took

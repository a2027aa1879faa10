"""Ten times the usual size: neither time nor memory may grow faster than the work.

Fixed costs would hide faster growth. So memory is what a process adds to its resting size, and no
time includes the start of a process.
"""

import time
from functools import partial

import psutil
import trio

from craze.client.connection import open_connection
from craze.client.session import open_session
from craze.client.transport import socket_dialer
from craze.store.hub_record import read_hub_record
from protocol.control.hub import ListRoster
from tests.bench.figures import Figure
from tests.bench.hosted import counted, end_hosts, have_hosts, new_host
from tests.bench.measuring import paired_medians, pss_mib, watching_pss
from tests.bench.peers import shared_agent

LINEAR = 12  # Ten, and a fifth more for a machine's drift.
LEAST_MIB = 1  # Less growth than this is noise.


def measure(world):
    shared_agent(world)
    for what, usual, costs in (
        ("events", 100_000, partial(_in_turn, events)),
        ("clients", 5, partial(_in_turn, clients)),
        ("entries in a snapshot", 500, snapshots),
        ("sessions", 20, sessions),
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
    entries, samplers = [new_host(world) for _ in counts], []
    hosts = [psutil.Process(entry.pid) for entry in entries]
    with watching_pss(hosts[:1]) as small, watching_pss(hosts[1:]) as large:
        for entry, count in zip(entries, counts, strict=True):
            counted(entry, "alternate", count)
            samplers.append(partial(trio.run, _attach, entry, count))
            samplers[-1]()
    return [
        {("time", "s"): took, ("host's peak growth", "MiB"): _growth(samples)}
        for took, samples in zip(paired_medians(*samplers), (small, large), strict=True)
    ]


def sessions(world, counts):
    have_hosts(world, 1)
    world.run("craze", "ps")
    [hub] = world.processes("-m craze hub")
    resting, costs = hub.memory_info().rss / 2**20, []  # PSS would fall as hosts share its pages.
    for count in counts:
        hosts = have_hosts(world, count)
        [listing] = paired_medians(partial(trio.run, _list, count), runs=25)
        costs.append(
            {
                ("the hub's list", "s"): listing,
                ("hosts' memory", "MiB"): pss_mib(hosts),
                ("hub's growth", "MiB"): _growth([resting, hub.memory_info().rss / 2**20]),
            }
        )
    return costs


async def _list(count):
    async with open_connection(socket_dialer(read_hub_record().socket)) as hub:
        await hub.hello("bench")
        start = time.perf_counter()
        roster = await hub.call(ListRoster())
        took = time.perf_counter() - start
        assert len(roster.sessions) == count
        return took


def _growth(samples):
    return max(max(samples) - samples[0], LEAST_MIB)


def _in_turn(cost, world, counts):
    return [cost(world, count) for count in counts]


def _on_a_new_host(world, work):
    end_hosts(world)
    entry = new_host(world)
    with watching_pss([psutil.Process(entry.pid)]) as samples:
        took = work(entry)
    return {("time", "s"): took, ("host's peak growth", "MiB"): _growth(samples)}


async def _attach(entry, count):
    async with open_session(socket_dialer(entry.socket), "bench") as session:
        start = time.perf_counter()
        await session.attach()
        took = time.perf_counter() - start
        assert len(session.mirror.model.main.entries) >= count
        return took

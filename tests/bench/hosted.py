"""Real hosts for a benchmark, and a client that follows a turn on one."""

import json
import statistics
import time
from contextlib import AsyncExitStack

import psutil
import trio

from craze.client.session import open_session
from craze.client.transport import socket_dialer
from craze.store.registry import HostEntry
from protocol.codec import decode
from protocol.control.commands import Prompt
from protocol.control.events import TextEvent, ThoughtEvent, TurnEvent
from protocol.control.notifications import EventArrived
from tests.bench.measuring import pss_mib, seconds
from tests.support.waiting import wait_until
from tests.support.world import STARTER


def entries(world):
    files = (world.home / ".cache/craze/hosts").glob("*.json")
    return [decode(HostEntry, file.read_bytes()) for file in files]


def new_host(world):
    """The registry entry of a new session that has had one turn."""
    before = {entry.pid for entry in entries(world)}
    done = world.run("craze", "new", "--wait", "--json", "hi")
    assert json.loads(done.stdout)["status"] == "completed", done.stderr
    [entry] = [entry for entry in entries(world) if entry.pid not in before]
    return entry


def have_hosts(world, count):
    """Start sessions until there are `count`, and return the hosts' processes."""
    for _ in range(count - len(entries(world))):
        assert world.run("craze", "new", "--wait", "hi").returncode == 0
    return [psutil.Process(entry.pid) for entry in entries(world)]


def idle_mib(world, hosts):
    """The memory of each host, with its share of the warm starter's and its spare's."""
    return pss_mib([*hosts, *world.processes(STARTER), *world.spares()]) / len(hosts)


def end_hosts(world):
    for entry in entries(world):
        psutil.Process(entry.pid).terminate()
    wait_until(lambda: not world.processes("craze serve"), "the hosts to end")


def counted(entry, verb, count, clients=1):
    """The seconds that `flood` or `alternate` takes to reach every client, whole and in order."""
    chunks = [[] for _ in range(clients)]
    took = seconds(lambda: trio.run(_follow, entry, f"{verb} {count}", [c.append for c in chunks]))
    whole = "".join(f"{number}\n" for number in range(count))
    assert all("".join(each) == whole for each in chunks)
    return took


def chunk_latency(entry):
    """The median seconds from the agent's write of a chunk to a client's fold of it."""
    delays = []
    trio.run(_follow, entry, "tick 200 10", [lambda text: delays.extend(tick_delays(text))])
    assert len(delays) == 200
    return statistics.median(delays)


def tick_delays(text):
    now = time.time_ns()
    return [(now - int(line.split()[2])) / 1e9 for line in text.splitlines()]


async def _follow(entry, prompt, takers):
    async with AsyncExitStack() as stack:
        endings = []
        for take in takers:
            dialer = socket_dialer(entry.socket)
            session = await stack.enter_async_context(open_session(dialer, "bench"))
            endings.append(ended := trio.Event())
            await session.attach(_observer(take, ended))
        await session.call(Prompt("queue", prompt))
        for ended in endings:
            await ended.wait()


def _observer(take, ended):
    def observe(update):
        match update:
            case EventArrived(event=TextEvent(text) | ThoughtEvent(text)):
                take(text)
            case EventArrived(event=TurnEvent(turn)) if turn.phase == "ended":
                ended.set()

    return observe

"""What handing work to a session costs a script: time for each prompt, and memory for each host."""

import json
import sys
from contextlib import closing

import psutil
import trio

from craze.client.session import open_session
from craze.client.transport import socket_dialer
from craze.store.registry import HostEntry
from protocol.codec import decode
from protocol.control.commands import Prompt
from protocol.control.events import TextEvent, TurnEvent
from protocol.control.notifications import EventArrived
from tests.agents.fake.client import Client
from tests.bench.bench_fake_agent import drain_flood
from tests.bench.figures import Figure
from tests.bench.measuring import paired_medians, pss_mib, seconds, timing, watching_pss
from tests.support.waiting import wait_until

HOSTS, CHUNKS, FLOODS = 20, 100_000, 6
CONFIG = 'provider = "fake"\n[agents.fake]\ncommand = ["craze-fake-agent", "-script", "bench"]\n'


def measure(world):
    world.config(CONFIG)
    short = new_session(world)
    [entry] = entries(world)
    warm, cold, floor = paired_medians(
        timing(world, "craze", "send", short, "--wait", "hi", expect="echo: hi"),
        timing(world, "craze", "new", "--wait", "hi", expect="echo: hi"),
        timing(world, sys.executable, "-c", "import trio, cattrs, cyclopts"),
    )
    for name, value in (("warm send --wait", warm), ("cold new --wait", cold)):
        yield Figure(f"delegation: {name}", value, "s", baseline=floor, against="its libraries")

    while len(entries(world)) < HOSTS:
        new_session(world)
    idle = pss_mib(psutil.Process(each.pid) for each in entries(world))
    yield Figure(f"delegation: {HOSTS} idle hosts, without agents", idle, "MiB")

    for other in entries(world):  # Hosts share pages, which would flatter the one that is left.
        if other.pid != entry.pid:
            psutil.Process(other.pid).terminate()
    wait_until(lambda: len(world.processes("craze serve")) == 1, "the other hosts to end")
    yield from measure_flood(world, entry)


def measure_flood(world, entry):
    host = psutil.Process(entry.pid)
    before = sum(host.cpu_times()[:2])
    with closing(Client(world, "craze-fake-agent")) as agent, watching_pss([host]) as samples:
        agent.open()
        flood, direct = paired_medians(
            lambda: seconds(lambda: trio.run(drain_through_host, entry)),
            lambda: seconds(lambda: drain_flood(agent)),
            runs=FLOODS - 1,
        )
    spent = (sum(host.cpu_times()[:2]) - before) / FLOODS
    name = f"host: flood {CHUNKS}"
    yield Figure(f"{name} to a client", flood, "s", baseline=direct, against="no host", under=2)
    yield Figure(f"{name}, processor time", spent, "s")
    yield Figure(f"{name}, peak memory", max(samples), "MiB", under=50)


def new_session(world):
    return json.loads(world.run("craze", "new", "--wait", "--json", "hi").stdout)["short"]


def entries(world):
    files = (world.home / ".cache/craze/hosts").glob("*.json")
    return [decode(HostEntry, file.read_bytes()) for file in files]


async def drain_through_host(entry):
    chunks, ended = [], trio.Event()

    def observe(update):
        match update:
            case EventArrived(event=TextEvent(text)):
                chunks.append(text)
            case EventArrived(event=TurnEvent(turn)) if turn.phase == "ended":
                ended.set()

    async with open_session(socket_dialer(entry.socket), "bench") as session:
        await session.attach(observe)
        await session.call(Prompt("queue", f"flood {CHUNKS}"))
        await ended.wait()
    assert "".join(chunks) == "".join(f"{number}\n" for number in range(CHUNKS))

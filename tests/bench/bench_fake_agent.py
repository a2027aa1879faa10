"""What the fake agent itself costs, since it is part of most other figures."""

import sys
from contextlib import closing

import psutil

from tests.bench.figures import Figure
from tests.bench.measuring import paired_medians, pss_mib, seconds, timing
from tests.fake_agent.client import Client

INITIALIZE = '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1}}\n'


def measure(world):
    start, bare = paired_medians(
        timing(world, "craze-fake-agent", stdin=INITIALIZE, expect="protocolVersion"),
        timing(world, sys.executable, "-c", "import json"),
    )
    yield Figure(
        "fake agent: start", start, "s", baseline=bare, against="import json", ratio_under=2
    )
    with closing(Client(world, "craze-fake-agent")) as agent:
        agent.open()
        [flood] = paired_medians(lambda: seconds(lambda: drain_flood(agent)), runs=5)
        yield Figure("fake agent: flood 100000", flood, "s")
        yield Figure("fake agent: memory", pss_mib([psutil.Process(agent.process.pid)]), "MiB")


def drain_flood(agent):
    agent.prompt("flood 100000")
    assert any(b"end_turn" in line for line in agent.process.stdout)

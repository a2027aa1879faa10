"""The CPU that craze's side of ACP takes for a flood, and for very long lines."""

import json
import time

import trio

from protocol.acp.updates import MESSAGE
from protocol.text import MIB
from tests.agents.acp.canned import chunk
from tests.agents.driver import fake, standing_in, started
from tests.bench.figures import Figure
from tests.bench.measuring import paired_medians

CHUNKS = 100_000
LONG_LINES = """import json, sys
for request in map(json.loads, sys.stdin):
    if request["method"] == "session/prompt":
        output = "x" * int(request["params"]["prompt"][0]["text"])
        update = {"sessionUpdate": "tool_call", "toolCallId": "t", "rawOutput": output}
        params = {"sessionId": "s", "update": update}
        print(json.dumps({"method": "session/update", "params": params}))
    result = {"protocolVersion": 1, "sessionId": "s"}
    print(json.dumps({"id": request["id"], "result": result}), flush=True)
"""


def measure(world):
    flood, parsing = paired_medians(turn(world, fake("bench"), f"flood {CHUNKS}"), parse, runs=5)
    yield Figure(
        "acp: flood 100000, CPU", flood, "s", baseline=parsing, against="json.loads", under=0.5
    )
    agent = standing_in(fake("bench"), "-c", LONG_LINES)
    long, short = paired_medians(*(turn(world, agent, str(n * MIB)) for n in (63, 16)), runs=3)
    yield Figure(
        "acp: a line of 63 MiB, CPU", long, "s", baseline=short, against="16 MiB", ratio_under=6
    )


def turn(world, agent, prompt):
    async def sample():
        async with started(world, agent) as run:
            start = time.process_time()
            assert (await run.turn(prompt)).stop_reason == "end_turn"
            return time.process_time() - start

    return lambda: trio.run(sample)


def parse():
    params = {"sessionId": "s", "update": chunk("12345\n", MESSAGE)}
    line = json.dumps({"jsonrpc": "2.0", "method": "session/update", "params": params})
    start = time.process_time()
    for _ in range(CHUNKS):
        json.loads(line)
    return time.process_time() - start
